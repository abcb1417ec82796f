package shard

import (
	"crypto/rand"
	"math/bits"
	"strconv"
	"strings"
)

const (
	refLength    = 16
	pageLength   = 13
	randomLength = 9
	pageJobs     = 256
	pageBytes    = 1 << 20

	// In ASCII order, so that one producer's references sort as it made them.
	pageDigits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	hexDigits  = "0123456789abcdef"
)

// Ref names a job within its shard, for good: 13 bytes for its page, 2 for its place there, 1 for its size class.
type Ref string

// Size returns an upper bound on the bytes of the job's record, within a factor of two above 1 KiB.
func (r Ref) Size() int { return 1 << (10 + r[refLength-1] - 'a') }

// JobID returns the ID by which users know a job.
func JobID(shard int, ref Ref) string { return strconv.Itoa(shard) + "-" + string(ref) }

// ParseJobID is the inverse of [JobID]. It reports false for any other text.
func ParseJobID(id string) (shard int, ref Ref, ok bool) {
	number, rest, _ := strings.Cut(id, "-")
	shard, err := strconv.Atoi(number)
	ok = err == nil && strconv.Itoa(shard) == number && len(rest) == refLength && strings.Trim(rest, pageDigits) == "" &&
		rest[refLength-1] >= 'a' && rest[refLength-1] <= 'z'
	return shard, Ref(rest), ok
}

// pager hands out references. They are made by whoever writes the job, from a random stem and a counter, because a
// counter in Redis would repeat itself after a failover that lost its last increments.
type pager struct {
	name        [pageLength]byte
	pages       int
	jobs, bytes int
}

// turnPage moves to a page that has never been used, and returns its name.
func (p *pager) turnPage() string {
	const pagesPerStem = 62 * 62 * 62 * 62
	if p.pages%pagesPerStem == 0 {
		copy(p.name[:], randomName(randomLength))
	}
	for i, n := pageLength-1, p.pages; i >= randomLength; i, n = i-1, n/62 {
		p.name[i] = pageDigits[n%62]
	}
	p.pages++
	p.jobs, p.bytes = 0, 0
	return string(p.name[:])
}

// full reports whether a record of the given size needs another page.
func (p *pager) full(size int) bool {
	return p.pages == 0 || p.jobs == pageJobs || p.jobs > 0 && p.bytes+size > pageBytes
}

// appendRef writes a new reference for a record of the given size.
func (p *pager) appendRef(into *strings.Builder, size int) {
	if p.full(size) {
		p.turnPage()
	}
	into.Write(p.name[:])
	into.WriteByte(hexDigits[p.jobs>>4])
	into.WriteByte(hexDigits[p.jobs&15])
	into.WriteByte('a' + byte(bits.Len(uint(size-1)>>10)))
	p.jobs++
	p.bytes += size
}

// newRef returns a reference, on a page of its own, for a record that is stored outside a [Producer].
func newRef(record string) Ref {
	var ref strings.Builder
	new(pager).appendRef(&ref, len(record))
	return Ref(ref.String())
}

func randomName(length int) string {
	name := make([]byte, length)
	_, _ = rand.Read(name) // It never fails.
	for i, b := range name {
		name[i] = pageDigits[b%62]
	}
	return string(name)
}
