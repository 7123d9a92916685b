package cuda

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestAnOldDriverIsNamedWithItsRemedy(t *testing.T) {
	failure := errors.New("UnsupportedPtxVersion")
	for _, c := range []struct {
		err  error
		want string
	}{
		{explainLoading(failure, 12080, 12090), "needs 12.9: update the driver, or run `make cuda` with a CUDA 12.8"},
		{checkBlas(13, 12040), "CUDA 12.4, and only cuBLAS 13 was found: update the driver, or install cuBLAS 12"},
	} {
		if !strings.Contains(fmt.Sprint(c.err), c.want) {
			t.Errorf("got %v, want %q", c.err, c.want)
		}
	}
	if err := explainLoading(failure, 13000, 13000); err.Error() != failure.Error() {
		t.Errorf("a driver that is new enough is blamed: %v", err)
	}
	if err := errors.Join(checkBlas(12, 12000), checkBlas(12, 13000), checkBlas(13, 13000)); err != nil {
		t.Error(err)
	}
}
