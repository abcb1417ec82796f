//go:build unix

package localredis

import (
	"os/exec"
	"syscall"
)

// IfOrphaned has command run if this process dies before it calls release.
func IfOrphaned(command ...string) (release func(), err error) {
	// The shell's read ends when the pipe's only writer, this process, is gone.
	watcher := exec.Command("/bin/sh", append([]string{"-c", `read -r _; "$@"`, "sh"}, command...)...)
	detach(watcher)
	if _, err := watcher.StdinPipe(); err != nil {
		return nil, err
	}
	if err := watcher.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait() // reports the kill
	}, nil
}

func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
