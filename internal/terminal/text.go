// Package terminal shows tables, figures and live views to a person, whether the output is a terminal or a file.
//
// # Invariants
//
//   - Text that has passed through [Safe] or [Name], as every cell of a [Table] does, cannot move the cursor, start
//     a line or change the terminal's state.
//   - Escape sequences are written only to a terminal.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jedib0t/go-pretty/v6/text"
)

// Safe spells out, as Go's escapes, whatever in s is not a visible character or a space.
func Safe(s string) string {
	var safe strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			safe.WriteString(s[:size])
		} else {
			safe.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return safe.String()
}

// Name shows a name so that no two look alike: as it is if that is plain, and otherwise quoted.
func Name(name string) string {
	quoted := strconv.Quote(name)
	if name == "" || name != strings.TrimSpace(name) || len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}

// Clip is [Safe], cut to a number of columns.
func Clip(s string, columns int) string {
	s = Safe(s)
	if text.StringWidth(s) <= columns {
		return s
	}
	return fit(s, columns-1) + "…"
}

// fit returns as much of s as fills the columns.
func fit(s string, columns int) string {
	for i, r := range s {
		if columns -= text.RuneWidth(r); columns < 0 {
			return s[:i]
		}
	}
	return s
}

// Span writes a length of time to the precision that a person wants, and none as a dash.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d <= 0:
		return "-"
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1fms", d.Seconds()*1e3)
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 2*day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// Moment writes a time in the local zone, and the zero time as a dash.
func Moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.RFC3339)
}

// Bar draws a fraction from 0 to 1 in a number of columns. Anything above 0 shows.
func Bar(fraction float64, columns int) string {
	filled := 0
	if fraction > 0 {
		filled = min(max(int(fraction*float64(columns)), 1), columns)
	}
	return strings.Repeat("█", filled) + strings.Repeat("·", columns-filled)
}
