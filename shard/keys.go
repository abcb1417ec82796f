package shard

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fairshard/fairshard/tenant"
)

const (
	// DefaultPrefix starts every key, unless another prefix is chosen.
	DefaultPrefix = "jobs"
	maxNameLength = 128
)

// Keys names the keys of one shard that other programs may use.
type Keys struct {
	// Prefix starts every key of the shard, as in "jobs:{email:3}:".
	Prefix string
	// Ready is the list on which LPUSH makes a tenantless job.
	Ready string
	// Processing is the list that holds an entry for the jobs that are running.
	Processing string
}

func shardKeys(prefix, queue string, index int) Keys {
	home := slotPrefix(prefix, queue+":"+strconv.Itoa(index))
	return Keys{Prefix: home, Ready: home + "ready", Processing: home + "processing"}
}

// hubPrefix cannot be that of any shard, whose tag ends in a number, or of the registry, whose tag has no colon.
func hubPrefix(prefix, queue string) string { return slotPrefix(prefix, queue+":hub") }

func registryPrefix(prefix string) string { return slotPrefix(prefix, "queues") }

func slotPrefix(prefix, tag string) string { return prefix + ":{" + tag + "}:" }

// scriptKeys are the keys that every script declares. The second is never written. A slot that is migrating refuses
// a command of which some key is missing, so it refuses each script before it starts, not when it meets a moved key.
func scriptKeys(home string) []string { return []string{home + "meta", home + "absent"} }

func checkName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the %s is empty", tenant.ErrInvalid, what)
	case len(name) > maxNameLength:
		return fmt.Errorf("%w: the %s is %d bytes, over the limit of %d", tenant.ErrInvalid, what, len(name), maxNameLength)
	case strings.ContainsAny(name, "{}"):
		return fmt.Errorf("%w: %s %q has a brace, which would break its keys' hash tags", tenant.ErrInvalid, what, name)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%w: %s %q has a control character or is not UTF-8", tenant.ErrInvalid, what, name)
	}
	return nil
}
