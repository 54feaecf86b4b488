package conformance

import (
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
)

// version is that of doorbell's module. A build that has none, or has changes of its own, is named by its
// executable's digest. It is empty if that cannot be read either.
var version = sync.OnceValue(func() string {
	if known := moduleVersion(); strings.HasPrefix(known, "v") && !strings.HasSuffix(known, "+dirty") {
		return known
	}
	path, err := os.Executable()
	if err != nil {
		return ""
	}
	executable, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	digest := sha256.Sum256(executable)
	return fmt.Sprintf("build %x", digest[:8])
})

func moduleVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path+"/conformance" == reflect.TypeFor[Report]().PkgPath() && m.Replace == nil {
			return m.Version
		}
	}
	return ""
}
