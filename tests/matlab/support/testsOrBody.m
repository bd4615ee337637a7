function chosen = testsOrBody(functions, name)
    % TESTSORBODY Of a suite's local functions, those with no input, or else the one of this NAME.

    if nargin < 2
        chosen = functions(cellfun(@nargin, functions) == 0);
    else
        chosen = functions{strcmp(cellfun(@func2str, functions, 'UniformOutput', false), name)};
    end
end
