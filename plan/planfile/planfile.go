// Package planfile reads a plan from JSON, and moves its buffers from and to
// files. docs/plans.md describes the format.
package planfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/planfile/internal/jsondoc"
)

// Version is the format's version, which a file may state under "version".
const Version = 1

// Limits on a file. Its expanded steps are limited by [plan.MaxSteps].
const (
	MaxFileBytes = 256 << 20
	MaxNesting   = 64 // of repeats, and of structs
)

// A File is a plan file that has been read and checked, but is on no device.
type File struct {
	// Builder holds the file's steps.
	Builder *plan.Builder
	// Buffers are in the order written.
	Buffers []*Buffer

	path           string
	chain, profile bool
	byName         map[string]*Buffer
}

// Read reads the plan file at path, and the modules that it names.
func Read(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data bytes.Buffer
	size := int64(0)
	if info, err := f.Stat(); err == nil {
		size = info.Size()
	}
	if size <= MaxFileBytes {
		data.Grow(int(size) + bytes.MinRead)
		if size, err = data.ReadFrom(io.LimitReader(f, MaxFileBytes+1)); err != nil {
			return nil, err
		}
	}
	if size > MaxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB for a plan file", path, MaxFileBytes>>20)
	}
	return Parse(path, data.Bytes())
}

// Parse is [Read] for a file's contents. Relative paths start from path's folder.
func Parse(path string, data []byte) (*File, error) {
	f := &File{path: path, byName: map[string]*Buffer{}}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil {
		err = f.parse(data)
	}
	if at, ok := errors.AsType[*jsondoc.Error](err); ok {
		return nil, fmt.Errorf("%s: %w", f.origin(at.Line), at.Err)
	} else if err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) origin(line int) string { return fmt.Sprintf("%s: line %d", f.path, line) }

func (f *File) parse(data []byte) error {
	root, err := jsondoc.Parse(data)
	if err != nil {
		return err
	}
	for key, v := range root.Members() { // first, because a later version may have new keys
		if key.Text() == "version" && v.Text() != fmt.Sprint(Version) {
			return v.Errorf("the plan has version %s, and this doorbell reads version %d", brief(v), Version)
		}
	}
	top := readObject(root, "a plan", "modules", "buffers", "steps", "chain", "profile", "version")
	f.chain, f.profile = top.flag("chain"), top.flag("profile")
	var modules []*plan.Module
	read := map[string]bool{}
	for v := range top.get("modules", jsondoc.Array).Elements() {
		if path := f.resolve(top.expect(v, "a module", jsondoc.String).Text()); top.err == nil && !read[path] {
			m, err := plan.ReadModule(path)
			if err != nil {
				return v.Errorf("%w", err)
			}
			modules, read[path] = append(modules, m), true
		}
	}
	buffers, steps := top.get("buffers", jsondoc.Object), top.require("steps", jsondoc.Array)
	if top.err != nil {
		return top.err
	}
	f.Builder = plan.New(modules...)
	if err := f.parseBuffers(buffers); err != nil {
		return err
	}
	if err := f.parseSteps(steps); err != nil {
		return err
	}
	return f.Builder.Err()
}

func (f *File) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	// Not filepath.Join, which would cancel ".." against a folder that is a link.
	dir, _ := filepath.Split(f.path)
	return dir + path
}

// Compile compiles the plan for device, with the options that the file asks for added.
func (f *File) Compile(ctx context.Context, device hw.Device, options plan.Options) (*plan.Plan, error) {
	options.Chain = options.Chain || f.chain
	options.Profile = options.Profile || f.profile
	return f.Builder.Compile(ctx, device, options)
}
