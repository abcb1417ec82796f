package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
)

// peerBatch is how many commands or entries a hand-written peer puts in one round trip.
const peerBatch = 1000

// spreadTags returns names that, as hash tags, fall the same number to each primary.
func (t *trial) spreadTags(each int) (tags []string) {
	held := map[string]int{}
	for len(tags) < each*len(t.servers.Nodes()) {
		tag := t.name("peer")
		node, err := t.servers.PrimaryOf(t.ctx, tag)
		t.check(err)
		if held[node.Addr]++; held[node.Addr] <= each {
			tags = append(tags, tag)
		}
	}
	return tags
}

// roomyClient has a connection for every goroutine that a peer may block.
func (t *trial) roomyClient() redis.UniversalClient {
	return t.client(func(o *redis.UniversalOptions) { o.PoolSize = producers })
}

// pipeliningClient lets concurrent commands share round trips.
func (t *trial) pipeliningClient() redis.UniversalClient {
	pipeliner, err := t.roomyClient().AutoPipeline()
	t.check(err)
	return pipeliner
}

// total adds up a count for each key.
func (t *trial) total(keys []string, count func(key string) *redis.IntCmd) (sum int64) {
	for _, key := range keys {
		n, err := count(key).Result()
		t.check(err)
		sum += n
	}
	return sum
}

// asynqSetup is a way to run asynq. Each server reads one of three queues, which are on different primaries.
type asynqSetup struct {
	servers, workers int
	pipelined        bool
}

// bestAsynq is the fastest drain found for small jobs. An asynq server fetches one job at a time, so it takes many.
var bestAsynq = asynqSetup{servers: 96, workers: 8, pipelined: true}

func (s asynqSetup) String() string {
	if s.pipelined {
		return fmt.Sprintf("asynq, %d×%d workers, AutoPipeline", s.servers, s.workers)
	}
	return fmt.Sprintf("asynq, %d×%d workers", s.servers, s.workers)
}

type asynqPeer struct {
	asynqSetup
	t      *trial
	rdb    redis.UniversalClient
	client *asynq.Client
	queues []string
	task   *asynq.Task
	// poll is how long a server sleeps when its queue is empty.
	poll time.Duration
}

func newAsynq(t *trial, setup asynqSetup, size int) *asynqPeer {
	connect := t.roomyClient
	if setup.pipelined {
		connect = t.pipeliningClient
	}
	rdb := connect()
	return &asynqPeer{setup, t, rdb, asynq.NewClientFromRedisClient(rdb), t.spreadTags(1), asynq.NewTask("job", t.payload(size)), 50 * time.Millisecond}
}

func (p *asynqPeer) enqueue(i int) error {
	_, err := p.client.EnqueueContext(p.t.ctx, p.task, asynq.Queue(p.queues[i%len(p.queues)]))
	return err
}

// fill enqueues singly, since asynq has no batches.
func (p *asynqPeer) fill(n int) {
	goroutines := min(producers, batchProducers*batchBytes/len(p.task.Payload()))
	p.t.inChunks(n, 1, goroutines, func(i, _ int) error { return p.enqueue(i) })
}

func (p *asynqPeer) consume(handle func()) func() {
	return p.t.background(p.servers, func(ctx context.Context, i int) error {
		server := asynq.NewServerFromRedisClient(p.rdb, asynq.Config{
			Concurrency: p.workers, Queues: map[string]int{p.queues[i%len(p.queues)]: 1},
			TaskCheckInterval: p.poll, LogLevel: asynq.ErrorLevel,
		})
		defer server.Shutdown()
		err := server.Start(asynq.HandlerFunc(func(context.Context, *asynq.Task) error {
			handle()
			return nil
		}))
		if err == nil {
			<-ctx.Done()
		}
		return err
	})
}

func (p *asynqPeer) unfinished() (n int64) {
	for _, list := range []string{"pending", "active"} {
		n += p.t.total(p.queues, func(q string) *redis.IntCmd { return p.rdb.LLen(p.t.ctx, "asynq:{"+q+"}:"+list) })
	}
	return n
}

// handWritten is what the list and Streams peers share. They have no retries, recovery or fairness.
type handWritten struct {
	t       *trial
	rdb     redis.UniversalClient
	keys    []string
	payload []byte
}

func newHandWritten(t *trial, keysEach int) handWritten {
	return handWritten{t, t.pipeliningClient(), t.spreadTags(keysEach), t.payload(payloadBytes)}
}

func (h handWritten) key(i int) string { return h.keys[i%len(h.keys)] }

// loop repeats step in some goroutines for each key. Only closing their client interrupts a blocked command.
func (h handWritten) loop(each int, step func(ctx context.Context, rdb redis.UniversalClient, key string) error) func() {
	rdb := h.t.roomyClient()
	var closing sync.Once
	return h.t.background(each*len(h.keys), func(ctx context.Context, i int) error {
		context.AfterFunc(ctx, func() { closing.Do(func() { rdb.Close() }) })
		for {
			if err := step(ctx, rdb, h.key(i)); err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
		}
	})
}

// listPeer is the reliable-queue pattern: BLMOVE, handle, LREM.
type listPeer struct{ handWritten }

func newList(t *trial) listPeer { return listPeer{newHandWritten(t, 4)} }

func processingList(key string) string { return "{" + key + "}:processing" }

func (p listPeer) enqueue(i int) error { return p.rdb.LPush(p.t.ctx, p.key(i), p.payload).Err() }

func (p listPeer) fill(n int) {
	p.t.inChunks(n, peerBatch, len(p.keys), func(from, to int) error {
		values := make([]string, to-from)
		text := string(p.payload)
		for i := range values {
			values[i] = text
		}
		return p.rdb.LPush(p.t.ctx, p.key(from/peerBatch), values).Err()
	})
}

func (p listPeer) consume(handle func()) func() {
	return p.loop(8, func(ctx context.Context, rdb redis.UniversalClient, key string) error {
		job, err := rdb.BLMove(ctx, key, processingList(key), "RIGHT", "LEFT", time.Second).Result()
		if err != nil {
			return err
		}
		handle()
		return rdb.LRem(ctx, processingList(key), 1, job).Err()
	})
}

func (p listPeer) unfinished() int64 {
	return p.t.total(p.keys, func(key string) *redis.IntCmd { return p.rdb.LLen(p.t.ctx, key) }) +
		p.t.total(p.keys, func(key string) *redis.IntCmd { return p.rdb.LLen(p.t.ctx, processingList(key)) })
}

// streamPeer reads a batch with XREADGROUP, and acknowledges and deletes it in one round trip.
type streamPeer struct{ handWritten }

const streamGroup = "workers"

func newStreams(t *trial) streamPeer {
	p := streamPeer{newHandWritten(t, 2)}
	for _, key := range p.keys {
		t.check(p.rdb.XGroupCreateMkStream(t.ctx, key, streamGroup, "0").Err())
	}
	return p
}

func (p streamPeer) enqueue(i int) error {
	return p.rdb.XAdd(p.t.ctx, &redis.XAddArgs{Stream: p.key(i), Values: []string{"job", string(p.payload)}}).Err()
}

func (p streamPeer) fill(n int) {
	p.t.inChunks(n, peerBatch, len(p.keys), func(from, to int) error {
		pipe := p.rdb.Pipeline()
		entry := &redis.XAddArgs{Stream: p.key(from / peerBatch), Values: []string{"job", string(p.payload)}}
		for range to - from {
			pipe.XAdd(p.t.ctx, entry)
		}
		_, err := pipe.Exec(p.t.ctx)
		return err
	})
}

func (p streamPeer) consume(handle func()) func() {
	return p.loop(1, func(ctx context.Context, rdb redis.UniversalClient, key string) error {
		read, err := rdb.XReadGroup(ctx, &redis.XReadGroupArgs{
			Group: streamGroup, Consumer: "worker", Streams: []string{key, ">"}, Count: peerBatch, Block: time.Second,
		}).Result()
		if err != nil {
			return err
		}
		ids := make([]string, len(read[0].Messages))
		for i, message := range read[0].Messages {
			handle()
			ids[i] = message.ID
		}
		pipe := rdb.Pipeline()
		pipe.XAck(ctx, key, streamGroup, ids...)
		pipe.XDel(ctx, key, ids...)
		_, err = pipe.Exec(ctx)
		return err
	})
}

func (p streamPeer) unfinished() int64 {
	return p.t.total(p.keys, func(key string) *redis.IntCmd { return p.rdb.XLen(p.t.ctx, key) })
}
