package shard

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Ending is what is to become of one claimed job. The zero value acknowledges a job that is not linked.
type Ending struct {
	mark          byte // as lua/lib/outcomes.lua lists them
	first, second string
}

// Succeeded ends a job for good. It may have reported progress since its record was decoded.
func Succeeded(record *Record, progressed bool, result string) Ending {
	switch {
	case record.hasProgress || progressed:
	case record.linkage() == 0:
		return Ending{}
	case record.onlyKey():
		return Ending{mark: 'q', first: record.Key}
	case record.onlyID():
		return Ending{mark: 'i', first: record.CallerID}
	}
	return Ending{mark: 'f', first: record.headWith(progressed), second: result}
}

// Dropped is like [Succeeded] for a job that its handler gave up on.
func Dropped(record *Record, progressed bool, reason string) Ending {
	return Ending{mark: 'd', first: record.headWith(progressed), second: clip(reason)}
}

// Retried spends an attempt, and queues the job behind its tenant's others after delay.
func Retried(delay time.Duration, reason string) Ending {
	return Ending{mark: 'r', first: strconv.FormatInt(delay.Microseconds(), 10), second: clip(reason)}
}

// Snoozed is like [Retried], but spends no attempt.
func Snoozed(delay time.Duration) Ending {
	return Ending{mark: 's', first: strconv.FormatInt(delay.Microseconds(), 10)}
}

// SnoozedFor is like [Snoozed], and leaves the reason as the job's last error.
func SnoozedFor(delay time.Duration, reason string) Ending {
	ending := Snoozed(delay)
	ending.second = clip(reason)
	return ending
}

// Deferred is like [Snoozed] for a job that was never started, which therefore stays a suspect if it is one.
func Deferred(delay time.Duration) Ending {
	return Ending{mark: 'w', first: strconv.FormatInt(delay.Microseconds(), 10)}
}

// Buried makes the job a dead letter.
func Buried(reason string) Ending { return Ending{mark: 'x', first: "0", second: clip(reason)} }

// Returned puts the job back at the front of its tenant's jobs, as if it had not been claimed.
func Returned() Ending { return Ending{mark: 'b'} }

// Kept leaves the job claimed, under [Entry.Only].
func Kept() Ending { return Ending{mark: 'k'} }

func clip(reason string) string {
	if len(reason) <= maxErrorLength {
		return reason
	}
	end := maxErrorLength - len("…")
	for end > 0 && !utf8.RuneStart(reason[end]) {
		end--
	}
	return reason[:end] + "…"
}

// Settlement reports on all the jobs of one entry. Sending it again changes nothing.
type Settlement struct {
	Entry Entry
	// Endings has one for each job, or is nil if they would all be the zero value.
	Endings []Ending
	// Correction is the worker time that the jobs took, less what has been charged for them.
	Correction time.Duration
	// Timed of the jobs ran to their end, in Took altogether.
	Timed int
	Took  time.Duration
}

// Size returns about how many bytes settling will pass through the script.
func (s *Settlement) Size() int {
	size := len(s.Entry.text)
	for i, ending := range s.Endings {
		size += len(ending.first) + len(ending.second)
		if strings.IndexByte("rswxb", ending.mark) >= 0 {
			size += s.Entry.Ref(i).Size()
		}
	}
	return size
}

func (s *Settlement) appendTo(args *arguments) {
	args.text(s.Entry.text)
	args.duration(s.Correction)
	args.count(s.Timed)
	args.duration(s.Took / time.Duration(max(s.Timed, 1)))
	marks, at := make([]byte, len(s.Endings)), len(*args)
	args.text("", "")
	for i, ending := range s.Endings {
		switch marks[i] = ending.mark; ending.mark {
		case 0:
			marks[i] = 'a'
		case 'b', 'k':
		case 'q', 'i':
			args.text(ending.first)
		default:
			args.text(ending.first, ending.second)
		}
	}
	(*args)[at], (*args)[at+1] = string(marks), strconv.Itoa(len(*args)-at-2)
}
