// Package examples holds the kernel that the README and the guides run.
package examples

import _ "embed"

//go:generate nvcc -fatbin -Xfatbin=-compress-all -gencode arch=compute_80,code=sm_80 -gencode arch=compute_86,code=sm_86 -gencode arch=compute_90,code=sm_90 -gencode arch=compute_120,code=sm_120 -o saxpy.fatbin saxpy.cu

//go:generate go run ../../cmd/doorbell gen saxpy.fatbin -o saxpy/saxpy.go

// Saxpy is saxpy.cu, compiled.
//
//go:embed saxpy.fatbin
var Saxpy []byte
