format: jb-book
root: nbs/index
parts:
  - caption: Start
    chapters:
      - glob: nbs/0_start/*
  - caption: 1. Foundations
    chapters:
      - glob: nbs/1_foundations/*
  - caption: 2. When the model is wrong
    chapters:
      - glob: nbs/2_misspecification/*
  - caption: 3. Model selection
    chapters:
      - glob: nbs/3_model_selection/*
  - caption: 4. Applications
    chapters:
      - glob: nbs/4_applications/*
  - caption: 5. Practice
    chapters:
      - glob: nbs/5_practice/*
  - caption: Appendix
    chapters:
      - glob: nbs/6_appendix/[1-4]*
  - caption: Inside the package
    chapters:
      - glob: nbs/6_appendix/[5-9]*
