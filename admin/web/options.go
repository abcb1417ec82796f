package web

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strings"

	"github.com/fairshard/fairshard"
)

const (
	// minTokenLength puts guessing a random token out of reach.
	minTokenLength = 16
	defaultMaxBody = 32 << 20
)

var (
	pathPattern  = regexp.MustCompile(`^(/[\w~-][\w.~-]*)*$`)
	hostPattern  = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	tokenPattern = regexp.MustCompile(`^[!-~]*$`)
)

// Options configures a [Handler]. The zero value serves this machine alone, and hides payloads.
type Options struct {
	// Token allows everything, ReadToken only reading, and EnqueueToken only enqueueing. Each has at least 16
	// characters. Once any is set, every request but the probes needs one.
	Token, ReadToken, EnqueueToken string
	// Authorize, in place of the tokens, says what a request may do. It is for a program that has its own login.
	Authorize func(*http.Request) Access
	// Hosts are the names by which the handler may be reached, without ports. localhost and IP addresses are always
	// allowed.
	Hosts []string
	// Path is where the handler is mounted, such as "/jobs". Requests must arrive with it still on.
	Path string
	// ShowPayloads lets readers see payloads, headers and results, and export jobs.
	ShowPayloads bool
	// ReadOnly refuses every write, enqueues included.
	ReadOnly bool
	// MaxBody is the most bytes in one job, as JSON, and in an array of jobs. The default is 32 MiB.
	MaxBody int
	// Metrics, if set, is served to readers at /metrics.
	Metrics http.Handler
	// Logger gets a line for each repair and each failure. The default is [slog.Default].
	Logger *slog.Logger
}

func (o Options) withDefaults() (Options, error) {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.MaxBody = cmp.Or(o.MaxBody, defaultMaxBody); o.MaxBody < 0 {
		return o, invalid("MaxBody is %d; it cannot be negative", o.MaxBody)
	}
	if o.Path = strings.TrimSuffix(o.Path, "/"); !pathPattern.MatchString(o.Path) {
		return o, invalid("the path %q must be like /jobs or /ops/jobs", o.Path)
	}

	hosts := make([]string, len(o.Hosts))
	for i, host := range o.Hosts {
		if hosts[i] = canonicalHost(host); !hostPattern.MatchString(hosts[i]) && !isAddress(hosts[i]) {
			return o, invalid("the host %q must be a name like jobs.example.com, with no scheme, port or wildcard", host)
		}
	}
	o.Hosts = hosts

	seen := map[string]bool{}
	for _, c := range o.credentials() {
		switch {
		case o.Authorize != nil:
			return o, invalid("give tokens or Authorize, not both")
		case len(c.token) < minTokenLength || !tokenPattern.MatchString(c.token):
			return o, invalid("the %s must be at least %d ASCII characters with no space; `openssl rand -hex 24` makes one", c.name, minTokenLength)
		case seen[c.token]:
			return o, invalid("the %s is the same as another token; give each its own", c.name)
		}
		seen[c.token] = true
	}
	return o, nil
}

// credentials lists the tokens that are set. One read from a file often ends in a newline, which is not part of it.
func (o Options) credentials() (set []credential) {
	for _, c := range []credential{
		{"token", o.Token, Full}, {"read token", o.ReadToken, Read}, {"enqueue token", o.EnqueueToken, Enqueue},
	} {
		if c.token != "" {
			c.token = strings.TrimSpace(c.token)
			set = append(set, c)
		}
	}
	return set
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", fairshard.ErrInvalid, fmt.Sprintf(format, args...))
}
