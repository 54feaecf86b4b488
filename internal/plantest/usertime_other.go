//go:build !unix

package plantest

import "time"

func userTime() time.Duration { return 0 }
