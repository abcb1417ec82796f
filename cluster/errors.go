package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrUnknown means that the command may have run: its reply was lost, or
	// too few replicas confirmed it.
	ErrUnknown = errors.New("outcome unknown")
	// ErrUnavailable means that the command did not run, and may succeed later.
	ErrUnavailable = errors.New("redis is unavailable")
	// ErrMigrating means that the key's slot is moving between nodes. It is
	// also an [ErrUnavailable].
	ErrMigrating = fmt.Errorf("%w: the slot is migrating", ErrUnavailable)
	// ErrFull means that Redis is over maxmemory and refused a write.
	ErrFull = errors.New("redis is out of memory")
	// ErrWrongType means that a key holds another type than the command needs.
	ErrWrongType = errors.New("a key has the wrong type")
	// ErrNoReplica means that [ConfirmRequired] refused a call before sending it.
	ErrNoReplica = errors.New("the primary has no live replica")
	// ErrEviction means that a server is configured to evict keys that hold jobs.
	ErrEviction = errors.New("redis may evict jobs")
	// ErrClosed means that the Client has been closed.
	ErrClosed = errors.New("the client is closed")
)

var (
	errDeposed  = errors.New("the node is no longer a primary")
	errSilent   = errors.New("the node stopped answering")
	errProtocol = errors.New("the reply is not in the Redis protocol")
	errNoWait   = errors.New("the server refuses WAIT; allow it, or turn replica confirmation off")
	errLagging  = errors.New("too few replicas confirmed the write")
)

// ScriptError is a script's own refusal, which it makes with
// redis.error_reply('FAIRSHARD <Code> <Text>').
type ScriptError struct {
	Code, Text string
}

// Error returns the code and the text.
func (e *ScriptError) Error() string { return strings.TrimSpace(e.Code + " " + e.Text) }

// replyError is an error reply, as the server spelled it.
type replyError string

func (e replyError) Error() string { return string(e) }

func (e replyError) code() string {
	code, _, _ := strings.Cut(string(e), " ")
	return code
}

// mentions also finds an error that a script met, which servers before Redis 7
// put in the middle of a message of their own.
func (e replyError) mentions(text string) bool { return strings.Contains(string(e), text) }

// forbidden reports whether the server lacks the command or denies it to this user.
func (e replyError) forbidden() bool {
	return e.code() == "NOPERM" || e.mentions("unknown command")
}

// transient reports whether the server ran nothing, for a reason that passes.
func (e replyError) transient() bool {
	switch e.code() {
	case "CLUSTERDOWN", "LOADING", "MASTERDOWN", "BUSY", "NOREPLICAS", "MISCONF", "UNBLOCKED", "MOVED":
		return true
	}
	return e.readOnly() || e.mentions("max number of clients") || e.mentions("while the cluster is down")
}

func (e replyError) readOnly() bool { return e.mentions("READONLY ") }

// classify turns an error reply from the node at addr into this package's terms.
func (e replyError) classify(addr string) error {
	// miniredis puts ERR before a script's own error.
	if own, ok := strings.CutPrefix(strings.TrimPrefix(string(e), "ERR "), "FAIRSHARD "); ok {
		code, text, _ := strings.Cut(own, " ")
		return &ScriptError{Code: code, Text: text}
	}
	switch {
	case e.code() == "TRYAGAIN", e.code() == "ASK":
		return nodeError(ErrMigrating, addr, e)
	case e.transient():
		return nodeError(ErrUnavailable, addr, e)
	case e.mentions("OOM command not allowed"):
		return nodeError(ErrFull, addr, e)
	case e.mentions("WRONGTYPE "):
		return nodeError(ErrWrongType, addr, e)
	case e.mentions("non local key"):
		// A migration stopped the script half way, and its earlier writes stand.
		return nodeError(ErrUnknown, addr, e)
	}
	return fmt.Errorf("%s: %w", addr, e)
}

func nodeError(kind error, addr string, cause error) error {
	return fmt.Errorf("%w: %s: %w", kind, addr, cause)
}

// connectError describes a failure to connect. Wrong credentials and a bad
// certificate do not pass with time, so they are not an ErrUnavailable.
func connectError(addr string, err error) error {
	reply, refused := errors.AsType[replyError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if refused && !reply.transient() || untrusted || errors.Is(err, ErrClosed) {
		return fmt.Errorf("connect to %s: %w", addr, err)
	}
	return nodeError(ErrUnavailable, addr, err)
}
