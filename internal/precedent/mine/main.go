// Mine adds the instructions of compiled code to the table of precedents:
//
//	go run ./internal/precedent/mine internal/precedent/table.txt.gz FILE...
//
// Each file is a cubin, a fatbin or a library. Give it only code that ptxas wrote, or that a card has run to its end.
// A target such as sm_90, in place of a file, has ptxas compile every combination of PTX's qualifiers.
package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/sasstest"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/cubin"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: mine TABLE FILE...")
	}
	miners := map[hw.Arch]*miner{}
	for _, arch := range sass.Archs() {
		miners[arch] = newMiner(arch)
	}
	for _, path := range os.Args[2:] {
		if err := mineFile(miners, path); err != nil {
			log.Printf("skipping %s: %v", path, err)
		}
	}
	if err := write(os.Args[1], miners); err != nil {
		log.Fatal(err)
	}
}

func mineFile(miners map[hw.Arch]*miner, path string) error {
	for arch := range miners {
		if path == arch.String() {
			compiled, err := sasstest.Qualifiers(arch)
			return cmp.Or(err, mineFile(miners, compiled))
		}
	}
	data, err := cubin.ReadFile(path)
	if err != nil {
		return err
	}
	images, err := cubin.Images(data)
	if err != nil {
		return err
	}
	for _, image := range images {
		if image.PTX || miners[image.Arch] == nil {
			continue
		}
		module, err := image.Module()
		if err != nil {
			return err
		}
		for _, f := range module.Functions {
			miners[image.Arch].scan(f.Section.Data)
		}
	}
	return nil
}

func write(path string, miners map[hw.Arch]*miner) error {
	var lines []string
	for _, arch := range slices.Sorted(maps.Keys(miners)) {
		lines = append(lines, miners[arch].lines()...)
	}
	var packed bytes.Buffer
	packer, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = packer.Write([]byte(strings.Join(lines, "")))
	return cmp.Or(err, packer.Close(), os.WriteFile(path, packed.Bytes(), 0o666))
}
