package harness

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// fineTimer sleeps on a timerfd, since an idle Go program rounds its own timers up to whole milliseconds.
type fineTimer struct {
	fd   int
	file *os.File
}

func newFineTimer() (fineTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return fineTimer{}, err
	}
	return fineTimer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

func (t fineTimer) sleep(d time.Duration) {
	if d > 0 && unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil) == nil {
		var expiries [8]byte
		_, _ = t.file.Read(expiries[:])
	}
}

func (t fineTimer) close() { t.file.Close() }
