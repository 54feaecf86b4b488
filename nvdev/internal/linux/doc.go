// Package linux is [rm.System] on the real kernel.
package linux
