package harness

import (
	"bytes"
	"io"
	"time"
)

// delayLine passes on each write a fixed time after it was made, so that pipelined replies overlap as on a real link.
type delayLine struct {
	delay  time.Duration
	chunks chan chunk
	done   chan struct{}
}

type chunk struct {
	data []byte
	due  time.Time
}

func newDelayLine(to io.Writer, delay time.Duration) (*delayLine, error) {
	timer, err := newFineTimer()
	if err != nil {
		return nil, err
	}
	l := &delayLine{delay: delay, chunks: make(chan chunk, 1024), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		defer timer.close()
		for c := range l.chunks {
			timer.sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // the connection's reader notices when it has closed
		}
	}()
	return l, nil
}

func (l *delayLine) Write(p []byte) (int, error) {
	l.chunks <- chunk{data: bytes.Clone(p), due: time.Now().Add(l.delay)}
	return len(p), nil
}

func (l *delayLine) close() {
	close(l.chunks)
	<-l.done
}
