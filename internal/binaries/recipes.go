package main

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Targets, as the numbers in sm_NN. The code for sm_80 also runs on sm_86 and sm_89.
var (
	everyModel    = []int{80, 86, 89, 90, 120}
	everyFamily   = []int{80, 90, 120}
	clusterModels = []int{90, 120}
	everyCard     = []int{80, 90, 100, 120}
)

const (
	handlesHeader   = "plan/handle/doorbell_handles.cuh"
	loadHeader      = "plan/monitor/doorbell_load.cuh"
	gradientsHeader = "internal/core/console/gradients.cuh"
)

// recipes has one entry for each committed binary.
func recipes() []recipe {
	all := []recipe{
		// These are part of the library.
		compiled("plan/handle/reclaim.cu", everyCard, "", handlesHeader),
		compiled("plan/monitor/probe.cu", everyCard, "", loadHeader),
		compiled("internal/core/console/console.cu", everyCard, "-rdc=true -maxrregcount=32", gradientsHeader),
		forOurLoader("cuda/internal/blas/kernels/blas.cu", everyFamily),
		compiled("internal/core/conditions/conditions.cu", everyCard, "-rdc=true -maxrregcount=32"),
		compiled("internal/core/malloc/malloc.cu", everyCard, "-rdc=true -maxrregcount=32"),
		compiled("internal/core/peercopy/peercopy.cu", []int{120}, "-rdc=true -maxrregcount=24"),
		compiled("internal/witness/carrier.cu", append([]int{100}, everyModel...), ""),

		compiled("docs/examples/saxpy.cu", []int{80, 86, 90, 120}, ""),
		compiled("docs/examples/spiral/network.cu", everyFamily, ""),
		compiled("internal/plantest/kernels.cu", everyFamily, "", handlesHeader, loadHeader),
		withLines("internal/plantest/host.cu", []int{80}, true),
		compiled("hw/testdata/launch.cu", everyFamily, ""),
		forCards("bench/calibrate/probes.cu"),
		specific(forCards("bench/calibrate/units.cu"), 90),
		compiled("bench/accuracy/kernels/streams.cu", []int{80, 86, 90}, ""),
		compiled("bench/accuracy/kernels/sums.cu", []int{80, 86, 90}, ""),
		compiled("bench/accuracy/kernels/filters.cu", []int{86, 90}, ""),
		compiled("bench/accuracy/kernels/products.cu", []int{86, 90}, ""),
		compiled("bench/accuracy/kernels/tensor.cu", []int{86, 90}, ""),
		compiled("bench/accuracy/kernels/assorted.cu", []int{86, 90}, ""),
		compiled("bench/accuracy/kernels/warpgroups.cu", nil, "-gencode arch=compute_90a,code=sm_90a"),
		withLines("sim/internal/check/blocks/testdata/blocks.cu", []int{80, 120}, true),
		withLines("sim/internal/check/blocks/testdata/blocks_debug.cu", []int{90}, true),
		forAids("sim/testdata/aids/aids.cu", []int{86, 90, 120}),
		forAids("sim/testdata/aids/aids_debug.cu", []int{80}),
		withLines("sim/testdata/clusters/clusters.cu", clusterModels, true),
		forBounds("bounds.cu", everyFamily),
		forBounds("bounds_debug.cu", []int{80, 120}),
	}
	for _, source := range glob("conformance/kernels/cuda/*.cu") {
		if path.Base(source) == "clusters.cu" {
			all = append(all, specific(withLines(source, clusterModels, false), 120))
			continue
		}
		all = append(all, forCards(source))
	}
	for _, source := range glob("docs/examples/softmax/*.cu") {
		all = append(all, forAids(source, []int{86}))
	}
	for _, source := range glob("sim/testdata/*.cu") {
		all = append(all, forTheSimulator(source))
	}
	for _, source := range glob("sim/testdata/sm_90a/*.cu") {
		all = append(all, forHopperAlone(source))
	}
	all = append(all, libcudaCaller("amd64"), libcudaCaller("arm64"), cudaStub("stub"), cudaStub("auditor"))
	return slices.Concat(all, oracleRecipes(), containerRecipes())
}

func glob(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // The patterns are well formed.
		for _, match := range matches {
			paths = append(paths, filepath.ToSlash(match))
		}
	}
	return paths
}

// fatbinBeside starts the recipe of the fatbin that has a source's name.
func fatbinBeside(source string, headers ...string) recipe {
	output := strings.TrimSuffix(source, path.Ext(source)) + ".fatbin"
	return recipe{output: output, sources: append([]string{source}, headers...)}
}

// compiled is one call of nvcc, with no line tables.
func compiled(source string, targets []int, flags string, headers ...string) recipe {
	command := "nvcc -fatbin -Xfatbin=-compress-all --compress-mode=size " + flags
	for _, sm := range targets {
		command += fmt.Sprintf(" -gencode arch=compute_%d,code=sm_%[1]d", sm)
	}
	r := fatbinBeside(source, headers...)
	r.commands = []string{command + " -o out " + path.Base(source)}
	return r
}

// forOurLoader has no line tables, and leaves out what only NVIDIA's loader reads.
func forOurLoader(source string, targets []int) recipe {
	r := fatbinBeside(source, glob(path.Dir(source)+"/*.cuh")...)
	for _, sm := range targets {
		r.commands = append(r.commands,
			fmt.Sprintf("nvcc -cubin -arch=sm_%d -o sm_%[1]d.cubin %s", sm, path.Base(source)),
			fmt.Sprintf("blank-unused sm_%d.cubin", sm))
	}
	r.commands = append(r.commands, packing(targets))
	return r
}

// forCards keeps every byte that ptxas wrote, because NVIDIA's own loader may be given these cubins.
func forCards(source string) recipe { return withLines(source, everyModel, false) }

// forTheSimulator covers the models that the tests of package sim open.
func forTheSimulator(source string) recipe { return withLines(source, []int{80, 86, 90, 120}, true) }

// forHopperAlone is forTheSimulator for code that needs sm_90a.
func forHopperAlone(source string) recipe {
	r := withLines(source, []int{90}, true)
	r.sources = append(r.sources, "sim/testdata/twins.h")
	return specific(r, 90)
}

// specific makes one of a recipe's targets the one with the suffix a.
func specific(r recipe, sm int) recipe {
	for _, flag := range []string{fmt.Sprint("-arch=sm_", sm), fmt.Sprint("sm=", sm)} {
		for i, command := range r.commands {
			r.commands[i] = strings.ReplaceAll(command, flag, flag+"a")
		}
	}
	return r
}

// forAids has line tables that name only the source's own lines, as those of a user's build do.
func forAids(source string, targets []int) recipe {
	r := withLines(source, targets, true)
	for i := len(r.commands) - 1; i >= 0; i-- {
		if strings.HasPrefix(r.commands[i], "drop-folders") {
			r.commands = slices.Insert(r.commands, i+1, "mark-headers code.ptx")
		}
	}
	return r
}

// forBounds keeps the PTX in each cubin, since that has the names of arrays.
func forBounds(name string, targets []int) recipe {
	r := withLines("sim/internal/check/bounds/testdata/"+name, targets, false)
	r.sources = append(r.sources, handlesHeader)
	return r
}

// withLines runs nvcc's stages one by one, because nvcc alone would store the build machine's
// folders in the line tables.
func withLines(source string, targets []int, blank bool) recipe {
	name := path.Base(source)
	front := "-lineinfo"
	back := "-lineinfo"
	switch name {
	case "language.cu":
		front += " --jump-table-density=80"
	case "clusters.cu":
		const quiet = "--suppress-async-bulk-multicast-advisory-warning"
		front += " -Xptxas=" + quiet
		back += " " + quiet
	case "debug.cu", "warps_debug.cu", "bounds_debug.cu", "values_debug.cu", "aids_debug.cu", "blocks_debug.cu":
		front = "-G -Xcompiler=-fmacro-prefix-map=$CUDA=cuda" // Assertions name their header.
		back = "-g --dont-merge-basicblocks --return-at-end"
	}
	folder := path.Dir(source)
	r := fatbinBeside(source, glob(folder+"/*.h", folder+"/*.cuh")...)
	// A source NAME_debug.cu includes NAME.cu.
	if plain, isTwin := strings.CutSuffix(source, "_debug.cu"); isTwin {
		r.sources = append(r.sources, plain+".cu")
	}
	for _, sm := range targets {
		r.commands = append(r.commands,
			fmt.Sprintf("nvcc %s -arch=sm_%d -ptx -o code.ptx %s", front, sm, name),
			"drop-folders code.ptx",
			fmt.Sprintf("ptxas %s -arch=sm_%d -o sm_%[2]d.cubin code.ptx", back, sm))
		if blank {
			r.commands = append(r.commands, fmt.Sprintf("blank-unused sm_%d.cubin", sm))
		}
	}
	r.commands = append(r.commands, packing(targets))
	return r
}

// assembled compiles a PTX source.
func assembled(source string, targets []int) recipe {
	r := fatbinBeside(source)
	for _, sm := range targets {
		r.commands = append(r.commands, fmt.Sprintf("ptxas -arch=sm_%d -o sm_%[1]d.cubin %s", sm, path.Base(source)))
	}
	r.commands = append(r.commands, packing(targets))
	return r
}

// packing is the command that puts each target's cubin in one fatbin.
func packing(targets []int) string {
	command := "fatbinary -64 --compress-all --compress-mode=size --create=out"
	for _, sm := range targets {
		command += fmt.Sprintf(" --image3=kind=elf,sm=%d,file=sm_%[1]d.cubin", sm)
	}
	return command
}

// libcudaCaller is the program that calls libcuda on a card. It needs Zig, as its script explains.
func libcudaCaller(arch string) recipe {
	const dir = "internal/native/"
	program := "cuda-" + arch + ".elf"
	return recipe{
		output:   dir + program,
		sources:  []string{dir + "build.sh", dir + "src/cuda.c", dir + "src/driver.h", dir + "src/job.h"},
		commands: []string{"ln -s . src", "sh build.sh", "mv " + program + " out"},
	}
}

// cudaStub is one of the libraries that exec loads into a CUDA program. It needs Zig too.
func cudaStub(name string) recipe {
	const dir = "cuda/internal/stub/"
	return recipe{
		output:   dir + name + ".elf",
		sources:  append([]string{dir + "build.sh", dir + "src/" + name + ".c"}, glob(dir+"src/*.h")...),
		commands: []string{"ln -s . src", "sh build.sh " + name, "mv " + name + ".elf out"},
	}
}

// oracleRecipes have tables in Go as their sources, from which a test writes PTX and compiles it.
func oracleRecipes() []recipe {
	const dir = "sim/internal/oracle/"
	const test = "go test -C $ROOT/" + dir + " -count=1 -run ^TestOracleFixtureIsCurrent"
	return []recipe{
		{dir + "testdata/narrow.fatbin", []string{dir + "narrow_kernels_test.go"}, []string{test + "/narrow -write $OUT"}},
		{dir + "testdata/ops.fatbin", glob(dir+"ops_*_test.go", dir+"*ptx_test.go"), []string{test + "/ops -write $OUT"}},
		{dir + "testdata/fp8.fatbin", []string{dir + "matrix_ptx_test.go"}, []string{test + "/fp8 -write $OUT"}},
		{dir + "testdata/wgmma.fatbin", []string{dir + "group_kernels_test.go"}, []string{test + "/wgmma -write $OUT"}},
	}
}

// containerRecipes make one file of each kind that package cubin reads, exactly as NVIDIA's tools write it.
// $PTXAS124 and $PTXAS120 name the ptxas of CUDA 12.4 and of CUDA 12.0.
func containerRecipes() []recipe {
	const dir = "sass/cubin/testdata/"
	from := func(source, output string, commands ...string) recipe {
		return recipe{dir + output, []string{dir + source}, commands}
	}
	const module = "nvcc -cubin module.cu -o out "
	const small = "nvcc small.cu -o out -gencode arch=compute_80,code=[sm_80,sm_86,compute_80] " +
		"-gencode arch=compute_90a,code=sm_90a "
	return []recipe{
		from("module.cu", "module.sm_86.cubin", module+"-arch=sm_86 -lineinfo"),
		from("module.cu", "module.sm_90.debug.cubin", module+"-arch=sm_90 -G"),
		from("module.cu", "module.sm_120.cubin", module+"-arch=sm_120"),
		from("small.cu", "plain.fatbin", small+"-fatbin -lineinfo --no-compress"),
		from("small.cu", "zstd.fatbin", small+"-fatbin -Xfatbin -compress-all"),
		from("small.cu", "lz4.fatbin", small+"-fatbin -Xfatbin -compress-all --compress-mode=speed"),
		from("small.cu", "host.elf", small+"-c"),
		from("small.cu", "ptx.fatbin", "nvcc small.cu -o out -fatbin -arch=compute_80"),
		assembled(dir+"noabi.ptx", everyFamily),

		// CUDA 13 no longer writes ELF ABI 7.
		from("module.cu", "module.sm_90a.abi7.cubin",
			"nvcc -ptx -arch=sm_86 module.cu", "claim-ptx-8.4 module.ptx", "$PTXAS124 -arch sm_90a module.ptx -o out"),
		from("noabi.ptx", "noabi.cuda12.4.cubin", "$PTXAS124 -arch sm_80 noabi.ptx -o out"),
		// CUDA 12.0 marks the use of reserved shared memory for a whole module.
		from("reserved.ptx", "reserved.cuda12.0.cubin", "$PTXAS120 -arch sm_80 reserved.ptx -o out"),
	}
}
