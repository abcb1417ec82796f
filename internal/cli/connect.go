package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/spf13/pflag"

	"github.com/fairshard/fairshard"
)

const defaultURL = "redis://localhost:6379"

// connection is how to reach Redis. Flags take no default from the environment, because --help prints defaults.
type connection struct {
	url, user, prefix string
	ca, cert, key     string
	timeout           time.Duration
	// patient is for a service, which may start before Redis does.
	patient bool
}

func (c *connection) register(flags *pflag.FlagSet) {
	flags.StringVar(&c.url, "redis", "", "redis:// or rediss:// `URL` of a server or any cluster node (or FAIRSHARD_REDIS; default "+defaultURL+")")
	flags.StringVar(&c.user, "user", "", "Redis user `name` (or FAIRSHARD_REDIS_USER); the password is FAIRSHARD_REDIS_PASSWORD, or the URL's")
	flags.StringVar(&c.ca, "tls-ca", "", "PEM `file` of the authorities to trust (or FAIRSHARD_TLS_CA)")
	flags.StringVar(&c.cert, "tls-cert", "", "PEM `file` of a client certificate (or FAIRSHARD_TLS_CERT)")
	flags.StringVar(&c.key, "tls-key", "", "PEM `file` of its key, if that is apart (or FAIRSHARD_TLS_KEY)")
	flags.StringVar(&c.prefix, "prefix", "", "`text` that starts every key (or FAIRSHARD_PREFIX; default jobs)")
	flags.DurationVar(&c.timeout, "timeout", 30*time.Second, "how long each step keeps trying to reach Redis")
}

// setting returns a flag's value, or else that of an environment variable.
func setting(flag, variable string) string { return cmp.Or(flag, os.Getenv(variable)) }

// options returns the settings for one server, and the address of each server that the URL names.
func (c *connection) options() (*redis.Options, []string, error) {
	if c.timeout <= 0 {
		return nil, nil, usagef("--timeout is %v; use a time above 0", c.timeout)
	}
	// The parser's error would quote the URL. An "@" past the host means that part of a password was taken for it.
	u, err := url.Parse(strings.TrimSpace(cmp.Or(setting(c.url, "FAIRSHARD_REDIS"), defaultURL)))
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, nil, usagef("the Redis URL is not of the form redis://host:port, or rediss://host:port for TLS; " +
			"if it holds a password, percent-encode its punctuation or move it to FAIRSHARD_REDIS_PASSWORD")
	}
	query := u.Query()
	others := query["addr"]
	query.Del("addr")
	u.RawQuery = query.Encode()
	options, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, nil, usagef("the Redis URL: %w", err)
	}
	options.Username = cmp.Or(c.user, options.Username, os.Getenv("FAIRSHARD_REDIS_USER"))
	options.Password = cmp.Or(options.Password, os.Getenv("FAIRSHARD_REDIS_PASSWORD"))
	options.ContextTimeoutEnabled = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return options, append([]string{options.Addr}, others...), c.secure(options.TLSConfig)
}

// secure adds the certificates to config, which is nil for a URL without TLS.
func (c *connection) secure(config *tls.Config) error {
	ca, cert, key := setting(c.ca, "FAIRSHARD_TLS_CA"), setting(c.cert, "FAIRSHARD_TLS_CERT"), setting(c.key, "FAIRSHARD_TLS_KEY")
	if config == nil {
		if ca+cert+key != "" {
			return usagef("a certificate is given, but the Redis URL does not ask for TLS; start it with rediss://")
		}
		return nil
	}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return usagef("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return usagef("--tls-ca: %s holds no PEM certificate", ca)
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, cmp.Or(key, cert))
		if err != nil {
			return usagef("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// dial returns a client of the right kind for the first server that answers. Each is tried once, or if the
// connection is patient, until the timeout.
func (c *connection) dial(ctx context.Context) (redis.UniversalClient, error) {
	options, addrs, err := c.options()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var failure error
	for try := 0; ctx.Err() == nil && (c.patient || try < len(addrs)); try++ {
		options.Addr = addrs[try%len(addrs)]
		clustered, err := isCluster(ctx, *options)
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		switch {
		case err == nil && clustered:
			return clusterClient(options, addrs)
		case err == nil:
			return redis.NewClient(options), nil
		case redis.IsAuthError(err):
			return nil, fmt.Errorf("%s refused the credentials: %w; set --user and FAIRSHARD_REDIS_PASSWORD", options.Addr, err)
		case untrusted:
			return nil, fmt.Errorf("%s: %w; name its authority with --tls-ca", options.Addr, err)
		case failure == nil || ctx.Err() == nil:
			failure = fmt.Errorf("%w at %s: %w; check --redis or FAIRSHARD_REDIS", fairshard.ErrUnavailable, options.Addr, err)
		}
		if c.patient {
			_ = sleep(ctx, 200*time.Millisecond) // The loop's condition sees its error.
		}
	}
	return nil, cmp.Or(failure, ctx.Err())
}

// isCluster asks with CLUSTER SLOTS, which every user of a cluster must be allowed. Other servers refuse it.
func isCluster(ctx context.Context, options redis.Options) (bool, error) {
	options.DB, options.MaxRetries, options.DialerRetries = 0, -1, 1
	probe := redis.NewClient(&options)
	defer probe.Close()
	err := probe.Do(ctx, "CLUSTER", "SLOTS").Err()
	if _, refused := errors.AsType[redis.Error](err); !refused || redis.IsAuthError(err) || redis.IsLoadingError(err) {
		return true, err
	}
	// A user who may not ask can still read the server's mode in its greeting.
	hello, _ := probe.Do(ctx, "HELLO").Result()
	return strings.Contains(fmt.Sprint(hello), "mode:cluster"), nil
}

func clusterClient(o *redis.Options, addrs []string) (redis.UniversalClient, error) {
	if o.DB != 0 {
		return nil, usagef("the Redis URL names database %d, but %s is in a cluster, which has only database 0", o.DB, o.Addr)
	}
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: addrs, Username: o.Username, Password: o.Password, ClientName: o.ClientName, TLSConfig: o.TLSConfig,
		DialTimeout: o.DialTimeout, ReadTimeout: o.ReadTimeout, WriteTimeout: o.WriteTimeout,
		ContextTimeoutEnabled: true, MaintNotificationsConfig: o.MaintNotificationsConfig,
	}), nil
}

// sleep waits for d, and fails if ctx ends first.
func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
