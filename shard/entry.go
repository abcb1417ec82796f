package shard

import (
	"strings"
)

// Entry is a claim on a run of one tenant's jobs, as it stands in a processing list and in the leases:
// "<order> <list> <token> <references> <tenant>". The token is "<consumer>.<call>".
type Entry struct {
	text        string
	first, last int // bounds of the references
}

func parseEntry(text string) Entry {
	entry := Entry{text: text}
	for range 3 {
		entry.first += strings.IndexByte(text[entry.first:], ' ') + 1
	}
	entry.last = entry.first + strings.IndexByte(text[entry.first:], ' ')
	return entry
}

// Len returns the number of jobs.
func (e Entry) Len() int { return (e.last - e.first) / refLength }

// Ref returns the reference of the i'th job.
func (e Entry) Ref(i int) Ref { return Ref(e.text[e.first+i*refLength:][:refLength]) }

// Tenant returns the jobs' tenant.
func (e Entry) Tenant() string { return e.text[e.last+1:] }

// Consumer returns the ID of the consumer that made the claim.
func (e Entry) Consumer() string {
	token := strings.Fields(e.text[:e.first])[2]
	consumer, _, _ := strings.Cut(token, ".")
	return consumer
}

// Only returns the entry that replaces e when it is settled with its i'th job kept.
func (e Entry) Only(i int) Entry {
	return Entry{text: e.text[:e.first] + string(e.Ref(i)) + e.text[e.last:], first: e.first, last: e.first + refLength}
}
