package serve

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

func relay() (<-chan os.Signal, func()) {
	caught, passed := make(chan os.Signal, 8), make(chan os.Signal, 8)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2} {
		if !signal.Ignored(s) { // as under nohup, which the program should inherit
			signal.Notify(caught, s)
		}
	}
	go func() {
		for s := range caught {
			if (s == unix.SIGINT || s == unix.SIGQUIT) && inForeground() {
				continue
			}
			select {
			case passed <- s:
			default:
			}
		}
	}()
	return passed, func() {
		signal.Stop(caught)
		close(caught)
	}
}

// inForeground reports whether the terminal's keys signal our process group, and so the program directly.
func inForeground() bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(terminal)
	group, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}
