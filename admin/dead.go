package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/shard"
)

const (
	defaultSample = 10000
	maxDeadAge    = 100 * 365 * 24 * time.Hour
)

// ErrorGroup is the dead letters whose errors differ only in numbers, IDs and quoted text.
type ErrorGroup struct {
	// Pattern is their error, with # for those parts.
	Pattern string `json:"pattern"`
	// Example is the error of the newest, and ExampleID its ID.
	Example   string `json:"example"`
	ExampleID string `json:"example_id"`
	Count     int64  `json:"count"`
	Tenants   int    `json:"tenants"`
	// First and Last are when the oldest and the newest died.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// ErrorGroups is dead letters by error.
type ErrorGroups struct {
	// Groups has the largest first.
	Groups []ErrorGroup `json:"groups"`
	// Examined is how many were read, out of the Total of the filter's tenant, or of the queue.
	Examined int64 `json:"examined"`
	Total    int64 `json:"total"`
	Missing  []int `json:"missing,omitempty"`
}

// ErrorGroups groups the dead letters that match, among the newest sample of them: for -1 all, and for 0 as many as
// are quick to read, up to 10,000.
func (q *Queue) ErrorGroups(ctx context.Context, f Filter, sample int) (ErrorGroups, error) {
	groups, err := q.errorGroups(ctx, f, sample)
	return groups, failed(fmt.Sprintf("group dead letters of %q", q.Name()), err)
}

func (q *Queue) errorGroups(ctx context.Context, f Filter, sample int) (ErrorGroups, error) {
	if f.State != "" && f.State != Dead || len(f.IDs) > 0 || sample < -1 {
		return ErrorGroups{}, fmt.Errorf("%w: groups take no IDs, no state but dead, and a sample of -1 or more", fairshard.ErrInvalid)
	}
	f.State = Dead
	s, err := q.begin(ctx, f, time.Now())
	if err != nil {
		return ErrorGroups{}, err
	}
	result, g := ErrorGroups{Total: s.total(), Missing: s.missing}, grouper{groups: []ErrorGroup{}, byPattern: map[string]int{}}
	most, deadline := int64(cmp.Or(sample, defaultSample)), time.Now().Add(searchTime)
	enough := func() bool { return result.Examined == most || sample == 0 && time.Now().After(deadline) }

	err = s.walk(ctx, s.having(Dead), Dead, true, place{}, func(spots []spot, _ place) error {
		if most > 0 {
			spots = spots[:min(int64(len(spots)), most-result.Examined)]
		}
		for chunk := range chunks(spots, 4*chunkJobs) {
			matches, err := s.sift(ctx, chunk, false)
			if err != nil {
				return err
			}
			for i := range matches {
				g.add(&matches[i])
			}
			if result.Examined += int64(len(chunk)); enough() {
				break
			}
		}
		if enough() {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return ErrorGroups{}, err
	}
	slices.SortStableFunc(g.groups, func(a, b ErrorGroup) int { return cmp.Compare(b.Count, a.Count) })
	result.Groups = g.groups
	return result, nil
}

// grouper is given dead letters newest first.
type grouper struct {
	groups    []ErrorGroup
	tenants   []map[string]bool
	byPattern map[string]int
}

func (g *grouper) add(job *spot) {
	pattern := errorPattern(job.record.Error)
	i, known := g.byPattern[pattern]
	if !known {
		i, g.byPattern[pattern] = len(g.groups), len(g.groups)
		g.groups = append(g.groups, ErrorGroup{Pattern: pattern, Example: strings.Clone(job.record.Error), ExampleID: job.id(), Last: job.time()})
		g.tenants = append(g.tenants, map[string]bool{})
	}
	if !g.tenants[i][job.record.Tenant] {
		g.tenants[i][strings.Clone(job.record.Tenant)] = true
	}
	group := &g.groups[i]
	group.Count, group.Tenants, group.First = group.Count+1, len(g.tenants[i]), job.time()
}

// statusWords come before a number that names a kind of failure, not an instance of one.
var statusWords = []string{"status", "code", "http", "smtp", "returned", "answered", "responded", "error", "errno", "signal", "sqlstate"}

// errorPattern is an error's first line, with # for each quoted text and each word that has a digit or an @.
func errorPattern(text string) string {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n") // A stack trace follows a panic.
	if text == "" {
		return "(no error)"
	}
	var pattern strings.Builder
	pattern.Grow(len(text))
	for previous := ""; text != ""; {
		if quoted := quotedLength(text); quoted > 0 {
			pattern.WriteString(`"#"`)
			text = text[quoted:]
			continue
		}
		length := wordLength(text)
		word := text[:max(1, length)]
		text = text[len(word):]
		if length > 0 && strings.ContainsAny(word, "0123456789@") && !isStatus(previous, word) {
			word = "#"
		}
		if pattern.WriteString(word); length > 0 {
			previous = word
		}
	}
	return strings.ToValidUTF8(pattern.String(), "\uFFFD")
}

func isStatus(previous, word string) bool {
	return len(word) <= 5 && strings.Trim(word, "0123456789") == "" &&
		slices.ContainsFunc(statusWords, func(status string) bool { return strings.EqualFold(status, previous) })
}

func quotedLength(text string) int {
	for i := 1; i < len(text) && text[0] == '"'; i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return 0
}

// wordLength takes in the punctuation inside UUIDs, addresses, times and decimals.
func wordLength(text string) (length int) {
	for i := range len(text) {
		c := text[i]
		if c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z' || c >= 0x80 {
			length = i + 1
		} else if i == 0 || i > length || !strings.ContainsRune("-_.@+", rune(c)) {
			break
		}
	}
	return length
}

// SetDeadMaxAge has the queue's consumers delete each dead letter that long after it died, those that exist included.
// With 0, which is the default, they are kept.
func (q *Queue) SetDeadMaxAge(ctx context.Context, age time.Duration) error {
	if age != 0 && (age < time.Millisecond || age > maxDeadAge) {
		return fmt.Errorf("%w: the maximum age of dead letters is %v; use 1 ms to 100 years, or 0 to keep them", fairshard.ErrInvalid, age)
	}
	return failed(fmt.Sprintf("set the maximum age of dead letters of %q", q.Name()), q.step(ctx, func(ctx context.Context) error {
		return q.store.Each(ctx, func(ctx context.Context, sh *shard.Shard) error { return sh.SetDeadMaxAge(ctx, age) })
	}))
}
