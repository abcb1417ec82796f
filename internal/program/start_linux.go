package program

import "syscall"

// ownGroup keeps the terminal's Ctrl-C from the program, and has it die with this process, whose job would otherwise
// run twice at once.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
