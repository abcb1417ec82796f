package telemetry

import (
	"fmt"
	"net/http"

	"github.com/fairshard/fairshard/consumer"
)

// Liveness answers 200 while the group is running, and 503 otherwise. Trouble with Redis does not count: a group rides
// that out, and a restart would only interrupt its jobs.
func Liveness(group *consumer.Group) http.Handler {
	return probe(func() error {
		if health := group.Health(); !health.Running {
			return health.Err
		}
		return nil
	})
}

// Readiness answers 200 while the group is running and its latest call to each shard succeeded, and otherwise 503
// with the reasons.
func Readiness(group *consumer.Group) http.Handler {
	return probe(func() error { return group.Health().Err })
}

type probe func() error

func (p probe) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if err := p(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
