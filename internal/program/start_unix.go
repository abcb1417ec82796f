//go:build unix && !linux

package program

import "syscall"

// ownGroup keeps the terminal's Ctrl-C from the program.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
