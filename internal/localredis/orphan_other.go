//go:build !unix

package localredis

import "os/exec"

// IfOrphaned does nothing on this system, where children end with their console.
func IfOrphaned(...string) (release func(), err error) { return func() {}, nil }

func detach(*exec.Cmd) {}
