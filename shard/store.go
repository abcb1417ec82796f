package shard

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/tenant"
)

const (
	// Format is the version of what this package stores.
	Format = 1
	// MaxShards is the most shards in a queue.
	MaxShards = 1024

	defaultShards = 16
)

var (
	// ErrNoQueue means that a queue which was not to be created does not exist.
	ErrNoQueue = errors.New("no such queue")
	// ErrLayout means that Redis holds the queue with another shard count or format than was asked for.
	ErrLayout = errors.New("the queue is stored with another layout")
)

var (
	openScript      = loadScript("open")
	registerScript  = loadScript("register")
	establishScript = loadScript("establish")
)

// Config says which queue to open, and how.
type Config struct {
	Prefix, Queue string
	// Shards is 0 for the stored count, or for a new queue, one that spreads evenly over the primaries.
	Shards int
	// Create makes the queue if it does not exist, at open or if its keys vanish later.
	Create bool
	// Confirm applies to the writes that accept jobs and settings.
	Confirm cluster.Confirmation
}

// Store is one queue in Redis. It is safe for concurrent use, and holds nothing that needs closing.
type Store struct {
	client *cluster.Client
	config Config
	hub    string
	layout string
	shards []*Shard

	opened time.Time
	offset atomic.Int64 // Redis's clock at the moment of opened, in microseconds
}

// Open reads a queue's layout, storing it first if the queue is new.
func Open(ctx context.Context, client *cluster.Client, config Config) (*Store, error) {
	if err := errors.Join(checkName("queue name", config.Queue), checkName("prefix", config.Prefix)); err != nil {
		return nil, err
	}
	if config.Shards < 0 || config.Shards > MaxShards {
		return nil, fmt.Errorf("%w: Shards is %d; use 1 to %d, or 0 to have it chosen", tenant.ErrInvalid, config.Shards, MaxShards)
	}
	s := &Store{client: client, config: config, hub: hubPrefix(config.Prefix, config.Queue), opened: time.Now()}

	count, layout, err := s.readLayout(ctx, 0)
	created := errors.Is(err, ErrNoQueue) && config.Create
	if created {
		if count = config.Shards; count == 0 {
			count = s.chooseShards(ctx)
		}
		count, layout, err = s.readLayout(ctx, count)
	}
	if err != nil {
		return nil, err
	}
	if config.Shards != 0 && config.Shards != count {
		return nil, fmt.Errorf("%w: it has %d shards, not %d; set Shards to %d or 0", ErrLayout, count, config.Shards, count)
	}

	s.layout = layout
	for index := range count {
		keys := shardKeys(config.Prefix, config.Queue, index)
		s.shards = append(s.shards, &Shard{store: s, index: index, keys: keys, declared: scriptKeys(keys.Prefix)})
	}
	if created {
		err = s.Each(ctx, func(ctx context.Context, sh *Shard) error { return sh.establish(ctx) })
	}
	return s, err
}

// readLayout returns the stored shard count and layout. Given a count, it first creates the queue if need be.
func (s *Store) readLayout(ctx context.Context, create int) (count int, layout string, err error) {
	call := cluster.Call{Script: openScript, Keys: scriptKeys(s.hub)}
	args := arguments{""}
	args.count(Format)
	args.count(create)
	call.Args = args
	if create > 0 {
		// The name goes in first, so that no crash leaves a queue that cannot be listed.
		register := cluster.Call{Script: registerScript, Keys: scriptKeys(registryPrefix(s.config.Prefix)), Args: []string{"", s.config.Queue}}
		if _, err := s.read(s.client.Retry(ctx, register)); err != nil {
			return 0, "", err
		}
		call.Confirm = min(s.config.Confirm, cluster.ConfirmLive)
	}
	r, err := s.read(s.client.Retry(ctx, call))
	if err != nil {
		return 0, "", err
	}
	if r.empty() {
		return 0, "", ErrNoQueue
	}
	format, count, epoch := r.count(), r.count(), r.count()
	if format != Format || count < 1 || count > MaxShards {
		return 0, "", fmt.Errorf("%w: format %d with %d shards, and this release reads format %d; upgrade it", ErrLayout, format, count, Format)
	}
	return count, fmt.Sprintf("%d:%d:%d", format, count, epoch), nil
}

// chooseShards returns the smallest count that leaves no primary with much more than its part, or the best found.
func (s *Store) chooseShards(ctx context.Context) int {
	topology, err := s.client.Topology(ctx)
	if err != nil {
		return defaultShards // The count only affects balance, and the caller's next step reports an outage.
	}
	primaries := len(topology.Primaries)
	placed := map[string]int{}
	best, bestSkew, most := defaultShards, math.Inf(1), 0
	// More shards mean smaller batches, which matters more than balance on a small cluster.
	goodSkew := 1.1 + 0.4/float64(max(primaries, 1))
	for count := 1; count <= min(MaxShards, max(64, 16*primaries)) && bestSkew > goodSkew; count++ {
		addr := topology.NodeFor(shardKeys(s.config.Prefix, s.config.Queue, count-1).Ready).Addr
		placed[addr]++
		most = max(most, placed[addr])
		if skew := float64(most*primaries) / float64(count); count >= defaultShards && skew < bestSkew {
			best, bestSkew = count, skew
		}
	}
	return best
}

// read takes the time that starts every reply, and sets the store's clock by it.
func (s *Store) read(result cluster.Reply, err error) (*reply, error) {
	if err != nil {
		return nil, err
	}
	r := &reply{values: result.Values, replicas: result.Replicas}
	s.offset.Store(r.number() - time.Since(s.opened).Microseconds())
	return r, nil
}

// onHub runs a script that is safe to repeat on the queue's hub.
func (s *Store) onHub(ctx context.Context, script *cluster.Script, args arguments, confirm cluster.Confirmation) (*reply, error) {
	return s.read(s.client.Retry(ctx, cluster.Call{Script: script, Keys: scriptKeys(s.hub), Args: args, Confirm: confirm}))
}

// arguments starts a script's ARGV, with room for about n more.
func (s *Store) arguments(n int) arguments { return append(make(arguments, 0, n+1), s.layout) }

// Now estimates Redis's clock from the latest reply. It does not depend on this machine's time of day.
func (s *Store) Now() time.Time {
	return time.UnixMicro(s.offset.Load() + time.Since(s.opened).Microseconds())
}

// Name returns the queue's name.
func (s *Store) Name() string { return s.config.Queue }

// Client returns the client that the store was opened with.
func (s *Store) Client() *cluster.Client { return s.client }

// Shards returns the queue's shards, in order. The caller must not change the slice.
func (s *Store) Shards() []*Shard { return s.shards }

// Home returns the shard on which a tenant lives.
func (s *Store) Home(name string) *Shard { return s.shards[tenant.Shard(name, len(s.shards))] }

// Each calls do for every shard, several at a time, and returns the first error.
func (s *Store) Each(ctx context.Context, do func(context.Context, *Shard) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, sh := range s.shards {
		group.Go(func() error { return do(ctx, sh) })
	}
	return group.Wait()
}
