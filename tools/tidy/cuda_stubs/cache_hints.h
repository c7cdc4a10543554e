// Loads and stores with cache hints that nvcc has built in and clang lacks.
template <typename T>
__device__ T __ldca(const T* address);
template <typename T>
__device__ T __ldlu(const T* address);
template <typename T>
__device__ void __stcg(T* address, T value);
template <typename T>
__device__ void __stcs(T* address, T value);
template <typename T>
__device__ void __stwb(T* address, T value);
