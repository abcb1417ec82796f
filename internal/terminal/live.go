package terminal

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// Interactive reports whether file is a terminal that can redraw its lines.
func Interactive(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Live is a view that changes. A terminal has it redrawn in place, below the lines that stay; a file gets a copy now
// and then. It is safe for concurrent use.
type Live struct {
	out         *os.File
	interactive bool
	period      time.Duration

	mu     sync.Mutex
	drawn  int // lines on the terminal that the next write replaces
	copied time.Time
}

// NewLive returns a view on out. If that is not a terminal, it gets at most one frame in each period.
func NewLive(out *os.File, period time.Duration) *Live {
	return &Live{out: out, interactive: Interactive(out), period: period, copied: time.Now()}
}

// Show replaces the view with frame, whose lines are ended and already [Safe]. A terminal gets the part that fits.
func (l *Live) Show(frame string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.interactive {
		if time.Since(l.copied) >= l.period {
			l.copied = time.Now()
			fmt.Fprint(l.out, frame)
		}
		return
	}
	width, height, err := term.GetSize(int(l.out.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	var fitted strings.Builder
	lines := 0
	for line := range strings.Lines(frame) {
		if lines == height-1 {
			break
		}
		fitted.WriteString(fit(strings.TrimSuffix(line, "\n"), width-1) + "\n")
		lines++
	}
	l.replace(fitted.String())
	l.drawn = lines
}

// Print replaces the view with text that stays. With "" it only clears the view.
func (l *Live) Print(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replace(text)
	l.drawn = 0
}

// replace writes over the old lines and clears what is left of them, which does not flicker as clearing first would.
func (l *Live) replace(text string) {
	if l.drawn > 0 {
		text = fmt.Sprintf("\r\x1b[%dA%s\x1b[J", l.drawn, strings.ReplaceAll(text, "\n", "\x1b[K\n"))
	}
	fmt.Fprint(l.out, text)
}
