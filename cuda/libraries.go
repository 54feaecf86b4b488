package cuda

import (
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/doorbell/doorbell/cuda/internal/abi"
	"github.com/doorbell/doorbell/cuda/internal/link"
	"github.com/doorbell/doorbell/cuda/internal/stub"
)

const driverLibrary = "libcuda.so.1"

// libraries is the folder of those that programs load, and the meaning of each number that their functions pass.
type libraries struct {
	folder                string
	auditor, stub, driver string
	// symbols only grows, and is read without the lock.
	symbols       atomic.Pointer[[]*symbol]
	latestImports atomic.Pointer[imports]

	mu      sync.Mutex
	numbers map[symbolKey]uint32
	written map[string]bool
}

type symbolKey struct{ library, function string }

// A need is what a facade must have beyond the functions that the headers declare.
type need struct{ functions, versions []string }

func installLibraries(socket stub.Socket) (*libraries, error) {
	folder, err := os.MkdirTemp("", "doorbell-cuda-")
	if err != nil {
		return nil, err
	}
	l := &libraries{numbers: map[symbolKey]uint32{}, written: map[string]bool{}}
	l.symbols.Store(&[]*symbol{ownSymbol("callback", (*call).runCallbacks), ownSymbol("exit", (*call).lastLook)})
	if err := l.install(folder, socket); err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	return l, nil
}

func (l *libraries) install(folder string, socket stub.Socket) (err error) {
	l.folder, err = filepath.Abs(folder)
	if err != nil {
		return err
	}
	if strings.ContainsAny(l.folder, ":$") {
		return fmt.Errorf("the dynamic loader would misread the folder %s; set $TMPDIR to another", l.folder)
	}
	l.auditor = filepath.Join(l.folder, "libdoorbell-auditor.so")
	l.stub = filepath.Join(l.folder, "libdoorbell-stub.so")
	l.driver, err = l.facade(driverLibrary, need{})
	err = errors.Join(err, writeLibrary(l.auditor, socket.Auditor()), writeLibrary(l.stub, socket.Stub()))
	if err != nil {
		return err
	}
	// The loader would only warn of an auditor that it cannot run, and then load NVIDIA's libraries.
	if _, err := exec.LookPath(l.auditor); err != nil {
		return fmt.Errorf("programs may not run from %s; set $TMPDIR to another folder", l.folder)
	}
	return nil
}

func writeLibrary(path string, content []byte) error { return os.WriteFile(path, content, 0o500) }

// symbol returns the meaning of a call's number, or nil.
func (l *libraries) symbol(number uint32) *symbol {
	all := *l.symbols.Load()
	if index := number >> kindBits; index < uint32(len(all)) {
		return all[index]
	}
	return nil
}

// The low bits of a call's number are its [link.Kind].
const kindBits = 8

// number gives a function of a library its number. The caller has the lock.
func (l *libraries) number(library, function string) uint32 {
	key := symbolKey{library, function}
	if _, known := l.numbers[key]; !known {
		all := *l.symbols.Load()
		s := newSymbol(library, function)
		l.numbers[key] = uint32(len(all))<<kindBits | uint32(s.kind)
		l.symbols.Store(new(append(all, s)))
	}
	return l.numbers[key]
}

// redirect answers the dynamic loader. A library of NVIDIA's that cannot be replaced is hidden, never loaded.
func (l *libraries) redirect(search link.Search) (link.Redirection, error) {
	name := filepath.Base(search.Path)
	f := familyOf(name)
	if f == nil || strings.HasPrefix(search.Path, l.folder+"/") {
		return link.Redirection{Hide: isHidden(name)}, nil
	}
	var wanted need
	installed := false
	if f.api == driverAPI {
		name = driverLibrary
	} else if strings.Contains(search.Path, "/") {
		// The names that the real library exports serve the importers that are still to come.
		installed = wanted.addExports(inProcess(search.Process, search.Path), &name, f)
	}
	implemented := slices.Contains(f.releases, releaseOf(name))
	if !implemented && !installed && !search.LastResort {
		return link.Redirection{}, nil
	}
	wanted.addImports(l.importsOf(inProcess(search.Process, search.Importer)), name, f)
	if !implemented && !installed && len(wanted.functions) == 0 {
		return link.Redirection{}, nil // It is dlopen's probe for a library that this machine lacks.
	}
	path, err := l.facade(name, wanted)
	return link.Redirection{Path: path, Hide: err != nil}, err
}

// inProcess is the way to a file that a process names. The empty name is the program's own.
func inProcess(process int, name string) string {
	switch {
	case name == "":
		return fmt.Sprintf("/proc/%d/exe", process)
	case filepath.IsAbs(name):
		return name
	}
	return fmt.Sprintf("/proc/%d/cwd/%s", process, name)
}

// addExports reads only the names of a library, and corrects name to its soname. It reports whether there is one.
func (n *need) addExports(path string, name *string, f *family) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if sonames, _ := file.DynString(elf.DT_SONAME); len(sonames) > 0 && familyOf(sonames[0]) == f {
		*name = filepath.Base(sonames[0])
	}
	symbols, _ := file.DynamicSymbols() // A library with none needs none.
	for _, s := range symbols {
		isCode := s.Section != elf.SHN_UNDEF && elf.ST_TYPE(s.Info) == elf.STT_FUNC
		// C++ runtimes that are linked into a library must not take the place of the program's.
		if isCode && (s.Version != "" || f.owns(s.Name)) && !strings.HasPrefix(s.Name, "_Z") {
			n.add(s)
		}
	}
	return true
}

// imports are what a file needs of others.
type imports struct {
	file      os.FileInfo
	libraries []string
	symbols   []elf.Symbol
}

// importsOf returns nil for a file that cannot be read. It keeps the latest, because the loader looks for
// one file's libraries in turn, and a framework's has some hundred thousand symbols.
func (l *libraries) importsOf(path string) *imports {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	if i := l.latestImports.Load(); i != nil && os.SameFile(i.file, info) && i.file.ModTime().Equal(info.ModTime()) {
		return i
	}
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	i := &imports{file: info}
	i.libraries, _ = file.ImportedLibraries()
	if slices.ContainsFunc(i.libraries, func(name string) bool { return familyOf(name) != nil }) {
		all, _ := file.DynamicSymbols()
		i.symbols = slices.Clone(slices.DeleteFunc(all, func(s elf.Symbol) bool { return s.Section != elf.SHN_UNDEF }))
	}
	l.latestImports.Store(i)
	return i
}

func (n *need) addImports(importer *imports, library string, f *family) {
	if importer == nil || !slices.Contains(importer.libraries, library) {
		return
	}
	for _, s := range importer.symbols {
		if s.Library == library || s.Library == "" && f.owns(s.Name) {
			n.add(s)
		}
	}
}

func (n *need) add(s elf.Symbol) {
	n.functions = append(n.functions, s.Name)
	if s.Version != "" && !slices.Contains(n.versions, s.Version) {
		n.versions = append(n.versions, s.Version)
	}
}

// facade returns the path of a library with the given soname, which it writes unless it has before.
func (l *libraries) facade(name string, wanted need) (string, error) {
	f := familyOf(name)
	declared := abi.Functions(f.stem())
	if f.api != closedAPI && f.api != driverAPI && !slices.Contains(wanted.versions, name) {
		wanted.versions = append(wanted.versions, name)
	}
	slices.Sort(wanted.functions)
	others := slices.DeleteFunc(slices.Compact(wanted.functions), func(function string) bool {
		_, found := slices.BinarySearch(declared, function)
		return found
	})
	path := filepath.Join(l.folder, name)
	if len(others) > 0 {
		path += fmt.Sprintf(".%.8x", sha256.Sum256(fmt.Append(nil, others, wanted.versions)))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.written[path] {
		return path, nil
	}
	facade := stub.Facade{Name: name, Stub: l.stub, Versions: wanted.versions}
	for _, function := range slices.Concat(declared, others) {
		facade.Functions = append(facade.Functions, stub.Function{Name: function, Number: l.number(name, function)})
	}
	err := writeLibrary(path, facade.Bytes())
	l.written[path] = err == nil
	return path, err
}
