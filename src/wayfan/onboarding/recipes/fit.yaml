# What `wayfan fit` trains, in order.
recipes:
  - name: quick
    share: 0.08
    passes: 10
    repeats: false
  - name: long
    modes: 2
