package cluster

import (
	"context"
	"fmt"
)

// Field names a field of a hash.
type Field struct {
	Key, Name string
}

// Fields reads hash fields whose keys share a slot, in one round trip to the
// primary. A missing one is "". Large values come several times faster this
// way than through a script.
func (c *Client) Fields(ctx context.Context, fields []Field) ([]string, error) {
	values := make([]string, len(fields))
	talk := func(w *wire) error {
		for _, field := range fields {
			w.command("HGET", field.Key, field.Name)
		}
		if err := w.flush(); err != nil {
			return err
		}
		var refusal error
		for i := range values {
			v, err := w.readValue()
			if err != nil {
				return err
			}
			if values[i] = v.text; v.refusal != "" {
				refusal = v.refusal
			}
		}
		return refusal
	}
	err := c.route(ctx, fields[0].Key, func(n *node) error {
		return n.exchange(ctx, usage{wires: largeWires, primary: true}, talk)
	})
	if err != nil {
		return nil, fmt.Errorf("read from %q: %w", fields[0].Key, err)
	}
	return values, nil
}
