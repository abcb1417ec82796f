package fairshard

import (
	"encoding/json"
	"fmt"
)

// Kind is a [Job.Kind] whose payloads are a T in JSON. Declare it once, and the compiler checks that producers and
// the handler given to consumer.Register agree on the type.
//
//	const SendEmail fairshard.Kind[Email] = "send-email"
type Kind[T any] string

// Job returns a job of this kind, whose other fields the caller may then set.
func (k Kind[T]) Job(tenant string, payload T) (Job, error) {
	encoded, err := json.Marshal(payload)
	if err != nil {
		return Job{}, fmt.Errorf("%w: encode the payload of a %q job: %w", ErrInvalid, string(k), err)
	}
	return Job{Tenant: tenant, Kind: string(k), Payload: encoded}, nil
}
