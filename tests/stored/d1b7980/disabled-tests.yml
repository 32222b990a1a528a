- test: test_shop.py::test_discount
  issue: 41
  reason: Rounds wrongly.
- test: "test_shop.py::test_gpu*"
  issue: #42
  platforms: [linux, rocm]
  until: 2099-01-31
