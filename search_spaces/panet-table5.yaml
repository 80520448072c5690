# PANet's Table 5: CAPM's pyramid of grids. The base has 3, 4 and 5.
name: panet-table5
base:
  # The authors' code, whose grids share one filter generator: rows differ in their grids, and hardly in size.
  model: {name: panet, preset: released}
  # As published, every pair trains. The last epoch is kept, so the test set chooses nothing.
  data: {val: 0}
objective: scoot  # the table's only metric
ablation:
  margin: 0.002  # the paper chooses its pyramid on gaps as small as 0.1 to 0.5 points
  variants:
    grid 3: {model.regions: [3]}
    grid 4: {model.regions: [4]}
    grid 5: {model.regions: [5]}
    grids 3,4: {model.regions: [3, 4]}
    grids 4,5: {model.regions: [4, 5]}
    grids 3,4,5,6: {model.regions: [3, 4, 5, 6]}
  # The paper also claims that a second grid improves on the first.
  compare: [["grids 3,4", grid 3], ["grids 4,5", grid 4]]
  published:
    PANet Table 5, WildSketch:
      base: {scoot: 37.28}
      grid 3: {scoot: 36.19}
      grid 4: {scoot: 36.36}
      grid 5: {scoot: 36.21}
      grids 3,4: {scoot: 36.86}
      grids 4,5: {scoot: 36.84}
      grids 3,4,5,6: {scoot: 37.11}
    PANet Table 5, CUFSF:
      base: {scoot: 66.84}
      grid 3: {scoot: 66.01}
      grid 4: {scoot: 66.01}
      grid 5: {scoot: 66.14}
      grids 3,4: {scoot: 66.36}
      grids 4,5: {scoot: 66.40}
      grids 3,4,5,6: {scoot: 66.74}
