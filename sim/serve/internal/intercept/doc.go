// Package intercept answers chosen system calls on behalf of other processes,
// through seccomp's user notification, and needs no privilege. For what an
// answer alone cannot do, it makes calls inside the process with ptrace.
//
// It exists on Linux for amd64.
package intercept
