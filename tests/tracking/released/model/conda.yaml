channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=23.2.1
- pip:
  - mlflow==3.19.0
  - sketchlab==0.1.0
  - torch==2.14.1
name: mlflow-env
