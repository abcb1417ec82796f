package shard

import (
	"embed"
	"strconv"
	"strings"
	"time"

	"github.com/fairshard/fairshard/cluster"
)

//go:embed lua
var luaFiles embed.FS

const includeDirective = "--#include "

// loadScript assembles lua/NAME.lua, with each file of lua/lib that it includes standing once, where first named.
func loadScript(name string) *cluster.Script {
	var source strings.Builder
	included := map[string]bool{}
	var expand func(path string)
	expand = func(path string) {
		text, err := luaFiles.ReadFile(path)
		if err != nil {
			panic(err) // The files are embedded, so this is a mistake in the source tree.
		}
		for line := range strings.Lines(string(text)) {
			lib, isInclude := strings.CutPrefix(strings.TrimSpace(line), includeDirective)
			switch {
			case !isInclude:
				source.WriteString(line)
			case !included[lib]:
				included[lib] = true
				expand("lua/lib/" + lib + ".lua")
			}
		}
	}
	expand("lua/" + name + ".lua")
	return cluster.NewScript(name, source.String())
}

// arguments builds a script's ARGV in the forms that lua/lib/base.lua reads.
type arguments []string

func (a *arguments) text(values ...string)    { *a = append(*a, values...) }
func (a *arguments) number(n int64)           { a.text(strconv.FormatInt(n, 10)) }
func (a *arguments) count(n int)              { a.number(int64(n)) }
func (a *arguments) duration(d time.Duration) { a.number(d.Microseconds()) }

func (a *arguments) list(values []string) {
	a.count(len(values))
	a.text(values...)
}

func (a *arguments) flag(set bool) {
	if set {
		a.text("1")
	} else {
		a.text("0")
	}
}

// reply reads a script's flat array. Past its end, every value is the zero value.
type reply struct {
	values   []string
	replicas int
}

func (r *reply) empty() bool { return len(r.values) == 0 }

func (r *reply) take(n int) []string {
	n = min(max(n, 0), len(r.values))
	taken := r.values[:n:n]
	r.values = r.values[n:]
	return taken
}

func (r *reply) text() string {
	if r.empty() {
		return ""
	}
	return r.take(1)[0]
}

func (r *reply) number() int64           { return parseInt(r.text()) }
func (r *reply) count() int              { return int(r.number()) }
func (r *reply) duration() time.Duration { return time.Duration(r.number()) * time.Microsecond }
func (r *reply) list() []string          { return r.take(r.count()) }
func (r *reply) time() time.Time         { return fromMicros(r.number()) }

// parseInt reads a number that a script wrote. "" is 0.
func parseInt(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func fromMicros(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
