classdef string
    % STRING Just enough of MATLAB's class, which Octave lacks, to pass through the gateway.

    properties (Access = private)
        Texts
        Gaps
    end

    methods

        function s = string(texts)
            % cellstr is expected to give '' for a missing string, so that is how one is kept.
            if ~iscell(texts)
                texts = cellstr(texts);
            end
            s.Gaps = cellfun('isclass', texts, 'missing');
            texts(s.Gaps) = {''};
            s.Texts = texts;
        end

        function answer = ismissing(s)
            answer = s.Gaps;
        end

        function texts = cellstr(s)
            texts = s.Texts;
        end

    end
end
