package shard

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/fairshard/fairshard/cluster"
)

var beatScript = loadScript("beat")

// Consumer describes a consumer group to those who inspect its queue.
type Consumer struct {
	ID          string    `json:"id"`
	Host        string    `json:"host"`
	PID         int       `json:"pid"`
	Concurrency int       `json:"concurrency"`
	Busy        int       `json:"busy"`
	Started     time.Time `json:"started"`
}

// Fleet is what a consumer learns of the others on its queue.
type Fleet struct {
	// Rank is the consumer's position among Size live ones, from 0.
	Rank, Size int
	// Crowded has the shards on which some consumer has just seen more work than it could take.
	Crowded []int
}

// Beat lists the consumer as live for the given time, or with 0 removes it. Naming crowded shards calls for help.
func (s *Store) Beat(ctx context.Context, consumer Consumer, life time.Duration, crowded []int) (Fleet, error) {
	description, err := json.Marshal(consumer)
	if err != nil {
		return Fleet{}, err
	}
	args := append(s.arguments(4+len(crowded)), consumer.ID)
	args.duration(life)
	args.text(string(description), strconv.Itoa(len(crowded)))
	for _, index := range crowded {
		args.count(index)
	}
	r, err := s.onHub(ctx, beatScript, args, cluster.ConfirmOff)
	if err != nil {
		return Fleet{}, err
	}
	fleet := Fleet{Rank: r.count(), Size: r.count()}
	for !r.empty() {
		if index := r.count(); index < len(s.shards) {
			fleet.Crowded = append(fleet.Crowded, index)
		}
	}
	return fleet, nil
}

// WaitForCall blocks until another consumer calls for help, and reports false if the timeout came first.
func (s *Store) WaitForCall(ctx context.Context, timeout time.Duration) (bool, error) {
	return s.client.Move(ctx, s.hub+"help", s.hub+"helped", timeout)
}
