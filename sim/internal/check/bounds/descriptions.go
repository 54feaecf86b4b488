package bounds

import (
	"maps"

	"github.com/doorbell/doorbell/hw"
)

// pageBytes is the smallest that a mapping can be, so that a page of banks is unmapped whole.
const pageBytes = 4 << 10

// descriptions are those of launches, by the address of bank 0. Launches take their banks in rising order, so
// neighbours are kept together. A map with an entry for each of a million would miss the host's cache every time.
type descriptions map[hw.VA]*descriptionPage

type descriptionPage struct {
	banks [pageBytes / hw.BankAlign]description
	known [pageBytes / hw.BankAlign]bool
}

// entry returns the description of a bank, which from now on has one.
func (all descriptions) entry(bank hw.VA) *description {
	page, i := all[bank/pageBytes], bank%pageBytes/hw.BankAlign
	if page == nil {
		page = new(descriptionPage)
		all[bank/pageBytes] = page
	}
	page.known[i] = true
	return &page.banks[i]
}

func (all descriptions) find(bank hw.VA) (d description, known bool) {
	page, i := all[bank/pageBytes], bank%pageBytes/hw.BankAlign
	if page == nil || bank%hw.BankAlign != 0 {
		return description{}, false
	}
	return page.banks[i], page.known[i]
}

func (all descriptions) forget(r hw.Range) {
	maps.DeleteFunc(all, func(page hw.VA, _ *descriptionPage) bool { return r.Contains(page*pageBytes, 1) })
}
