// Empty: clang's CUDA wrapper includes this cuRAND header, which the environment does not have.
