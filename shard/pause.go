package shard

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/fairshard/fairshard/tenant"
)

// maxPauseYear is short of the year that [never] stands for.
const maxPauseYear = 2200

// Pause says whether jobs are kept from being claimed. The zero value is no pause.
type Pause struct {
	Paused bool `json:"paused"`
	// Until is when the pause ends by itself, by Redis's clock. It is zero for one that lasts until a resume.
	Until time.Time `json:"until,omitzero"`
}

// end returns the stored form: when the pause ends, in microseconds.
func (p Pause) end() (int64, error) {
	switch {
	case !p.Paused:
		return 0, nil
	case p.Until.IsZero():
		return never, nil
	case p.Until.Year() > maxPauseYear:
		return 0, fmt.Errorf("%w: the pause ends at %v, past the year %d; use the zero time for no end", tenant.ErrInvalid, p.Until, maxPauseYear)
	}
	return max(0, p.Until.UnixMicro()), nil
}

func (s *Store) pause(end int64) Pause {
	switch {
	case end >= never:
		return Pause{Paused: true}
	case end > s.Now().UnixMicro():
		return Pause{Paused: true, Until: fromMicros(end)}
	}
	return Pause{}
}

func encodePause(end int64) string {
	if end == 0 {
		return ""
	}
	return strconv.FormatInt(end, 10)
}

// SetPause replaces the whole queue's pause.
func (s *Store) SetPause(ctx context.Context, pause Pause) error {
	end, err := pause.end()
	if err != nil {
		return err
	}
	_, err = s.amend(ctx, func(c *settings) (bool, error) {
		c.Pause = end
		return true, nil
	})
	return err
}

// SetTenantPause replaces the pauses of the named tenants.
func (s *Store) SetTenantPause(ctx context.Context, pause Pause, names ...string) error {
	end, err := pause.end()
	if err != nil {
		return err
	}
	values := make(map[string]string, len(names))
	for _, name := range names {
		if err := tenant.CheckName(name); err != nil {
			return err
		}
		values[name] = encodePause(end)
	}
	return s.control(ctx, "pause", values, func(c *settings, names []string) error {
		for _, name := range names {
			t := c.enlist(name, len(s.shards))
			t.Pause, t.PauseAtHome = end, false
		}
		return nil
	}, func(string) bool { return false })
}
