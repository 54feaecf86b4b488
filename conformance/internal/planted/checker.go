package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
)

// A checkerBug blinds a check or makes it cry wolf. It changes no result, so a package's tests must catch it.
type checkerBug struct {
	bug
	testPackage string // as go test takes it, such as "./sim"
	tests       string // the pattern for -run
}

var checkerBugs = slices.Concat(
	raceBugs,
	draftBugs,
	warpBugs,
	valueBugs,
	hostBugs,
	boundsBugs,
)

var failedTest = regexp.MustCompile(`--- FAIL: \S+|panic: .{1,80}`)

// passing has the packages and patterns whose tests are known to pass with no bug planted.
var passing = map[[2]string]bool{}

// try plants b and runs its tests, which must pass without it.
func (b *checkerBug) try(dir string) (verdict string, caught bool) {
	if tests := [2]string{b.testPackage, b.tests}; !passing[tests] {
		if out, err := b.test(dir, nil); err != nil {
			return fmt.Sprintf("FAILS WITH NO BUG PLANTED: %v: %s", err, out), false
		}
		passing[tests] = true
	}
	out, err := b.test(dir, &b.bug)
	switch {
	case err == nil:
		return "SURVIVED", false
	case !failedTest.Match(out):
		return fmt.Sprintf("NOT PLANTED: %v: %s", err, out), false
	}
	return fmt.Sprintf("caught by %s: %s", b.testPackage, failedTest.Find(out)), true
}

// test runs b's tests with planted, which may be nil.
func (b *checkerBug) test(dir string, planted *bug) ([]byte, error) {
	overlay, err := writeOverlay(dir, planted)
	if err != nil {
		return nil, err
	}
	flags := []string{"-overlay", overlay, "-vet=off", "-failfast", "-timeout", patience.String(), "-run", b.tests}
	return exec.Command("go", slices.Concat([]string{"test", b.testPackage}, flags)...).CombinedOutput()
}
