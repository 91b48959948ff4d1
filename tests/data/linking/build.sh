#!/bin/sh
# Relocatable device code, linked well and badly. Needs nvcc 13; the runtime is not linked in.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

old="-gencode arch=compute_75,code=sm_75"
both="$old -gencode arch=compute_120,code=sm_120"
for name in a b; do
    echo "__global__ void ${name}_kernel(int *n) { ++*n; }" > $name.cu
done
nvcc -dc -Xcompiler -fPIC $both a.cu -o a.o
nvcc -dc -Xcompiler -fPIC $both b.cu -o b.o
nvcc -dc -Xcompiler -fPIC $old b.cu -o b_old.o
nvcc -dlink -Xcompiler -fPIC $both a.o b.o -o whole.o
nvcc -dlink -Xcompiler -fPIC $both a.o b_old.o -o gap.o
g++ -shared -s a.o b.o whole.o -o "$here/whole.so"
g++ -shared -s a.o b_old.o gap.o -o "$here/gap.so"
g++ -shared -s a.o b.o -o "$here/unlinked.so"
