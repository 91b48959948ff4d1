// nvcc gives this file a module without kernels. It is also valid C.
int sample_version(void) { return 1; }
