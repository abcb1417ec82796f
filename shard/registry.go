package shard

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fairshard/fairshard/cluster"
)

var (
	registryScript  = loadScript("registry")
	consumersScript = loadScript("consumers")
)

// Queues returns the names of the queues under a prefix, in order.
func Queues(ctx context.Context, client *cluster.Client, prefix string) ([]string, error) {
	return registry(ctx, client, prefix)
}

// Unregister takes a name off the list of queues, and does nothing else to the queue.
func Unregister(ctx context.Context, client *cluster.Client, prefix, queue string) error {
	_, err := registry(ctx, client, prefix, queue)
	return err
}

func registry(ctx context.Context, client *cluster.Client, prefix string, removed ...string) ([]string, error) {
	if err := checkName("prefix", prefix); err != nil {
		return nil, err
	}
	call := cluster.Call{Script: registryScript, Keys: scriptKeys(registryPrefix(prefix)), Args: append([]string{""}, removed...)}
	result, err := client.Retry(ctx, call)
	if err != nil {
		return nil, err
	}
	names := result.Values[1:]
	slices.Sort(names)
	return names, nil
}

// Verify returns [ErrNoQueue] if the queue has been deleted since it was opened, or [ErrLayout] if it has also been
// made again with another layout.
func (s *Store) Verify(ctx context.Context) error {
	_, layout, err := s.readLayout(ctx, 0)
	if err == nil && layout != s.layout {
		return fmt.Errorf("%w: %s (format:shards:epoch), not %s", ErrLayout, layout, s.layout)
	}
	return err
}

// Consumers returns the queue's live consumers, in no order.
func (s *Store) Consumers(ctx context.Context) ([]Consumer, error) {
	r, err := s.onHub(ctx, consumersScript, s.arguments(0), cluster.ConfirmOff)
	if err != nil {
		return nil, err
	}
	consumers := make([]Consumer, len(r.values))
	for i := range consumers {
		if err := json.Unmarshal([]byte(r.text()), &consumers[i]); err != nil {
			return nil, fmt.Errorf("a consumer's description is damaged: %w", err)
		}
	}
	return consumers, nil
}
