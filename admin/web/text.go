package web

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// spell writes a name so that it can be seen, told from every other, and put in a form: as it is if it is plain, and
// otherwise in quotes with escapes. [unspell] is its inverse.
func spell(name string) string {
	plain := name != "" && name[0] != '"' && name == strings.TrimSpace(name) && !strings.Contains(name, "  ") &&
		utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) })
	if plain {
		return name
	}
	return strings.ReplaceAll(strconv.Quote(name), "  ", ` \x20`)
}

// unspell reads a name as typed. Spaces around it, as pasting leaves, are not part of it.
func unspell(typed string) string {
	typed = strings.TrimSpace(typed)
	if name, err := strconv.Unquote(typed); err == nil && typed[0] == '"' {
		return name
	}
	return typed
}

// prose keeps up to limit bytes of a text, with its lines and tabs, and spells out what else is invisible.
func prose(limit int, text string) string {
	var out strings.Builder
	for at := 0; at < len(text); {
		if at >= limit {
			return out.String() + "…"
		}
		r, size := utf8.DecodeRuneInString(text[at:])
		piece := text[at : at+size]
		if r == utf8.RuneError || !strconv.IsPrint(r) && r != '\n' && r != '\t' {
			piece = strings.Trim(strconv.Quote(piece), `"`)
		}
		out.WriteString(piece)
		at += size
	}
	return out.String()
}

// compact writes a quantity to about three digits: 0.4, 12, 1.23k, 45.6M.
func compact(v float64) string {
	if math.IsNaN(v) {
		return "–"
	}
	if v < 10 {
		return strconv.FormatFloat(math.Round(v*10)/10, 'f', -1, 64)
	}
	if v < 999.5 {
		return fmt.Sprintf("%.0f", v)
	}
	suffixes := "kMGTPE"
	for v /= 1000; v >= 999.5 && len(suffixes) > 1; v /= 1000 {
		suffixes = suffixes[1:]
	}
	return fmt.Sprintf("%.3g%c", v, suffixes[0])
}

// span writes a length of time in its largest unit: 40 ms, 1.5 s, 12 min, 3.2 h, 4 d.
func span(d time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "min"}, {time.Second, "s"}} {
		if d >= unit.length {
			return compact(float64(d)/float64(unit.length)) + " " + unit.name
		}
	}
	return compact(max(0, d.Seconds()*1000)) + " ms"
}

// seconds is [span] for a wait, which may be none or not known.
func seconds(s float64) string {
	if s > 0 {
		return span(time.Duration(s * float64(time.Second)))
	}
	return compact(s)
}

// relative writes a time as seen from now: 5 min ago, in 30 s.
func relative(t time.Time) string {
	switch d := time.Until(t); {
	case d.Abs() < time.Second:
		return "just now"
	case d > 0:
		return "in " + span(d.Round(time.Second))
	default:
		return span(d.Abs().Round(time.Second)) + " ago"
	}
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// percent writes a fraction for a reader, and for SVG.
func percent(fraction float64) string { return fmt.Sprintf("%.1f%%", 100*fraction) }
