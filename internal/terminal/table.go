package terminal

import (
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// Table aligns rows of text in columns, with no borders, so that grep and awk can read it too.
type Table struct{ writer table.Writer }

// NewTable returns a table with the given headings, or none. One that starts with ">" has its column aligned right.
func NewTable(headings ...string) Table {
	t := Table{table.NewWriter()}
	style := t.writer.Style()
	style.Options = table.OptionsNoBordersAndSeparators
	style.Box.PaddingLeft, style.Box.PaddingRight = "", "  "
	t.writer.SuppressTrailingSpaces()

	var header table.Row
	var columns []table.ColumnConfig
	for i, heading := range headings {
		align := text.AlignLeft
		if rest, right := strings.CutPrefix(heading, ">"); right {
			heading, align = rest, text.AlignRight
		}
		header = append(header, heading)
		columns = append(columns, table.ColumnConfig{Number: i + 1, Align: align, AlignHeader: align})
	}
	if header != nil {
		t.writer.AppendHeader(header)
		t.writer.SetColumnConfigs(columns)
	}
	return t
}

// Add appends a row, making each cell [Safe].
func (t Table) Add(cells ...string) {
	row := make(table.Row, len(cells))
	for i, cell := range cells {
		row[i] = Safe(cell)
	}
	t.writer.AppendRow(row)
}

// String returns the table's lines, each ended.
func (t Table) String() string { return t.writer.Render() + "\n" }
