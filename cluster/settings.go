package cluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// mode is how a Client finds its primaries.
type mode int

const (
	modeSingle   mode = iota // one fixed address
	modeSentinel             // wherever the caller's dialer leads
	modeCallback             // ClusterOptions.ClusterSlots, which NewFailoverClusterClient also uses
	modeCluster              // by asking the nodes
)

// sentinelAddr is the address that go-redis gives a client of NewFailoverClient.
const sentinelAddr = "FailoverClient"

// settings is what a Client takes from the caller's go-redis client.
type settings struct {
	mode    mode
	seeds   []string
	slots   func(context.Context) ([]redis.ClusterSlot, error)
	options func(addr string) *redis.Options // with defaults filled in; read-only
}

func settingsOf(rdb redis.UniversalClient) (settings, error) {
	if v := reflect.ValueOf(rdb); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return settings{}, errors.New("the Redis client is nil")
	}
	if pipeliner, ok := rdb.(*redis.AutoPipeliner); ok {
		rdb = underlying(pipeliner)
	}
	switch rdb := rdb.(type) {
	case interface{ Options() *redis.Options }:
		opt := rdb.Options()
		s := settings{mode: modeSingle, seeds: []string{opt.Addr}, options: func(string) *redis.Options { return opt }}
		if opt.Addr == sentinelAddr {
			s.mode = modeSentinel
		}
		return s, nil
	case interface{ Options() *redis.ClusterOptions }:
		opt := rdb.Options()
		s := settings{mode: modeCluster, seeds: slices.Clone(opt.Addrs), slots: opt.ClusterSlots}
		s.options = func(addr string) *redis.Options { return nodeOptions(opt, addr) }
		if s.slots != nil {
			s.mode = modeCallback
		} else if len(s.seeds) == 0 {
			return settings{}, errors.New("the Redis cluster client has no addresses; set ClusterOptions.Addrs")
		}
		return s, nil
	}
	return settings{}, fmt.Errorf("a %T is not supported; pass a *redis.ClusterClient or a *redis.Client", rdb)
}

// underlying returns the client that pipeliner wraps, or else pipeliner itself.
// go-redis has no accessor for it.
func underlying(pipeliner *redis.AutoPipeliner) redis.UniversalClient {
	field := reflect.ValueOf(pipeliner).Elem().FieldByName("pipeliner")
	if field.Kind() != reflect.Interface || field.IsNil() {
		return pipeliner
	}
	switch client := field.Elem(); client.Type() {
	case reflect.TypeFor[*redis.Client]():
		return (*redis.Client)(client.UnsafePointer())
	case reflect.TypeFor[*redis.ClusterClient]():
		return (*redis.ClusterClient)(client.UnsafePointer())
	}
	return pipeliner
}

// nodeOptions returns the options that go-redis would use for the node at addr.
// They pass through NewClient, where callers remap addresses and set per-node
// credentials.
func nodeOptions(cluster *redis.ClusterOptions, addr string) *redis.Options {
	client := cluster.NewClient(&redis.Options{
		Addr:                         addr,
		ClientName:                   cluster.ClientName,
		Dialer:                       cluster.Dialer,
		OnConnect:                    cluster.OnConnect,
		Username:                     cluster.Username,
		Password:                     cluster.Password,
		AuthEmptyPassword:            cluster.AuthEmptyPassword,
		CredentialsProvider:          cluster.CredentialsProvider,
		CredentialsProviderContext:   cluster.CredentialsProviderContext,
		StreamingCredentialsProvider: cluster.StreamingCredentialsProvider,
		DialTimeout:                  cluster.DialTimeout,
		ReadTimeout:                  cluster.ReadTimeout,
		ConnMaxLifetime:              cluster.ConnMaxLifetime,
		TLSConfig:                    cluster.TLSConfig,
		PipelinePoolSize:             -1,
		MaintNotificationsConfig:     &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	defer client.Close()
	return client.Options()
}
