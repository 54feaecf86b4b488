package hw

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// header maps the macros of one of NVIDIA's class headers, less their class prefix, to their text.
func header(t *testing.T, path string) map[string]string {
	root := os.Getenv("DOORBELL_OPEN_GPU_DOC")
	if root == "" {
		t.Skip("DOORBELL_OPEN_GPU_DOC does not name a checkout of NVIDIA/open-gpu-doc")
	}
	text, err := os.ReadFile(filepath.Join(root, "classes", path))
	if err != nil {
		t.Fatal(err)
	}
	macros := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^#define\s+NV\w{4}_(\w+)(?:\(i\))?[ \t]+(.*?)\s*$`).FindAllStringSubmatch(string(text), -1) {
		macros[m[1]] = m[2]
	}
	return macros
}

func TestMethodsAgainstHeaders(t *testing.T) {
	headers := map[string]map[Method]string{"host/clc56f.h": hostMethodNames, "dma-copy/clc7b5.h": copyMethodNames}
	for _, a := range architectures {
		headers[fmt.Sprintf("compute/cl%x.h", uint32(a.compute))] = computeMethodNames
	}
	all := map[string]bool{}
	for path, names := range headers {
		macros := header(t, path)
		for m, name := range names {
			if got, _ := strconv.ParseUint(strings.Trim(macros[name], "()"), 0, 16); macros[name] == "" || Method(got) != m {
				t.Errorf("%s: %s is %q, and ours is %#x", path, name, macros[name], uint16(m))
			}
		}
		for name, text := range macros {
			all[name+" "+text] = true
		}
	}
	for _, file := range []string{"ring.go", "methods.go", "semaphore.go"} {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range regexp.MustCompile(`\{"(\w+)", (\d+), (\d+)\}`).FindAllStringSubmatch(string(source), -1) {
			if !all[f[1]+" "+f[2]+":"+f[3]] {
				t.Errorf("no header has %s at %s:%s", f[1], f[2], f[3])
			}
		}
	}
}

func TestQMDFieldsAgainstHeaders(t *testing.T) {
	position := regexp.MustCompile(`^MW\(\(?(\d+)(?:\+\(i\)\*(\d+)\))?:\(?(\d+)`)
	family := strings.NewReplacer("RELEASE0", "RELEASE%d", "SEMAPHORE0", "SEMAPHORE%d")
	for _, a := range architectures {
		macros := header(t, fmt.Sprintf("compute/cl%xqmd.h", uint32(a.compute)))
		l, _ := layoutOf(a.qmd, make([]byte, 384))
		seen := map[string]int{} // fields that repeat come in order
		for _, f := range append(l.fields(), l.refused...) {
			if f.Name == "" {
				continue
			}
			name, i := f.Name, seen[f.Name]
			seen[f.Name]++
			if pattern := family.Replace(name); pattern != name {
				name = fmt.Sprintf(pattern, i)
			}
			m := position.FindStringSubmatch(macros[fmt.Sprintf("QMD%v_00_%s", a.qmd, name)])
			if m == nil {
				t.Errorf("%v has no %s", a.arch, name)
				continue
			}
			hi, _ := strconv.Atoi(m[1])
			stride, _ := strconv.Atoi(m[2])
			lo, _ := strconv.Atoi(m[3])
			if int(f.Hi) != hi+i*stride || int(f.Lo) != lo+i*stride || f.Hi/32 != f.Lo/32 {
				t.Errorf("%v: %s(%d) is %d:%d, and ours is %d:%d", a.arch, name, i, hi+i*stride, lo+i*stride, f.Hi, f.Lo)
			}
		}
	}
}
