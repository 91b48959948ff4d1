// Element-wise kernels. The double-precision one is what a B300 has to recompile.
namespace sample {

template <typename Number>
__global__ void scale(Number *values, Number factor, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = values[index] * factor + factor;
}

}  // namespace sample

extern "C" void scale_floats(float *values, float factor, int count) {
  sample::scale<<<(count + 255) / 256, 256>>>(values, factor, count);
}

extern "C" void scale_doubles(double *values, double factor, int count) {
  sample::scale<<<(count + 255) / 256, 256>>>(values, factor, count);
}
