namespace sample {

__global__ void histogram(const unsigned char *bytes, int count, unsigned *bins) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) atomicAdd(&bins[bytes[index]], 1u);
}

}  // namespace sample

extern "C" void count_bytes(const unsigned char *bytes, int count, unsigned *bins) {
  sample::histogram<<<(count + 255) / 256, 256>>>(bytes, count, bins);
}
