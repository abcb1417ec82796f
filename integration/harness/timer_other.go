//go:build !linux

package harness

import "time"

type fineTimer struct{}

func newFineTimer() (fineTimer, error)  { return fineTimer{}, nil }
func (fineTimer) sleep(d time.Duration) { time.Sleep(d) }
func (fineTimer) close()                {}
